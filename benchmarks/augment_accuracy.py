"""Trains one small CNN on real CIFAR-10, fed by our TrivialAugment and by torchvision's.

    pip install torch torchvision
    python benchmarks/augment_accuracy.py --source FOLDER

A run with no augmentation shows how large a difference this comparison can see.
"""

import argparse

import numpy as np
import torch
from augment_speed import torchvision_loader
from common import MEAN, STD
from torch import nn
from torchvision import transforms

import jaxdata

BATCH = 125


class Ours:
    def __init__(self, data, seed, augment):
        self.loader = jaxdata.load(
            data,
            batch_size=BATCH,
            seed=seed,
            pad_remainder=True,
            augment=augment,
            normalize=(MEAN, STD),
        )

    def __iter__(self):
        for batch in self.loader:
            image, label = (torch.tensor(np.asarray(batch[name])) for name in ("image", "label"))
            yield image.permute(0, 3, 1, 2), label


def theirs(data, seed):
    rows, transform = data.read(), transforms.TrivialAugmentWide()
    return torchvision_loader(rows["image"], rows["label"], transform, "Pillow", batch_size=BATCH)


FEEDS = {
    "jaxdata": lambda data, seed: Ours(data, seed, [jaxdata.TrivialAugment()]),
    "torchvision": theirs,
    "no augmentation": lambda data, seed: Ours(data, seed, []),
}


def accuracy(train, test, epochs, steps):
    layers = [
        layer
        for old, new in ((3, 16), (16, 32), (32, 64))
        for layer in (nn.Conv2d(old, new, 3, 1, 1), nn.MaxPool2d(2), nn.BatchNorm2d(new), nn.ReLU())
    ]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 10))
    optimizer = torch.optim.AdamW(model.to(memory_format=torch.channels_last).parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * steps)
    for _ in range(epochs):
        for image, label in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(image), label.long()).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        return np.mean([(model.eval()(image).argmax(1) == label).numpy() for image, label in test])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--source", help="of CIFAR-10, if it is not to be downloaded")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    train, test = (jaxdata.dataset("cifar10", s, source=options.source) for s in ("train", "test"))
    for name, feed in FEEDS.items():
        scores = []
        for seed in range(options.seeds):
            torch.manual_seed(seed)
            feeds = feed(train, seed), Ours(test, 0, [])
            scores.append(100 * accuracy(*feeds, options.epochs, len(train) // BATCH))
        each = ", ".join(f"{score:.2f}" for score in scores)
        print(f"{name}: {np.mean(scores):.2f}% ± {np.std(scores, ddof=1):.2f} ({each})", flush=True)


if __name__ == "__main__":
    main()

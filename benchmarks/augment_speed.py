"""Times the heavy augmentations against DALI, FFCV, Albumentations, torchvision and Kornia.

    python benchmarks/augment_speed.py        # With benchmarks/requirements.txt.

Batches are normalized float32 images, with a draw for each. Each contender has a process of its
own, and they take turns. A peer is left out of the recipes that it lacks a step of.
"""

import argparse
import collections
import itertools
import multiprocessing
import os
import tempfile
import time

import contenders
import numpy as np
from common import MEAN, STD, cifar_shaped, machine

Case = collections.namedtuple("Case", "recipe stored side batch")
CROP, JITTERED, POLICY = "crop", "crop and jitter", "RandAugment"
JITTER = 0.4, 0.4, 0.4, 0.1
SIZES = (32, 32, 512), (64, 64, 256), (256, 224, 32)
CASES = [Case(recipe, *size) for recipe in (CROP, JITTERED) for size in SIZES]
CASES.append(Case(POLICY, *SIZES[0]))
DATASET_BYTES = 50_000 * 32 * 32 * 3


def ours(case, images, labels):
    import jaxdata

    steps = [jaxdata.RandomResizedCrop(case.side), jaxdata.Flip()]
    steps += [jaxdata.ColorJitter(*JITTER)] * (case.recipe == JITTERED)
    steps = [jaxdata.RandAugment()] if case.recipe == POLICY else steps
    with tempfile.TemporaryDirectory() as store:
        data = jaxdata.create("rows", {"train": (images, labels)}, data_dir=store)
        loader = jaxdata.load(data, batch_size=case.batch, augment=steps, drop_remainder=True)
        yield from _waited(loader.stream())


def _waited(batches):
    return (batch["image"].block_until_ready() for batch in batches)


def dali(case, images, labels):
    """Its `color_twist` is one colour matrix, which is less work than torchvision's jitter."""
    import jax
    from nvidia.dali import fn
    from nvidia.dali.auto_aug.rand_augment import rand_augment

    def augment(image):
        if case.recipe == POLICY:
            return rand_augment(image, n=2, m=9, shape=[case.side, case.side])
        image = fn.random_resized_crop(image, size=[case.side, case.side])
        image = fn.flip(image, horizontal=fn.random.coin_flip())
        if case.recipe == CROP:
            return image
        names = "brightness", "contrast", "saturation"
        factors = {name: fn.random.uniform(range=[0.6, 1.4]) for name in names}
        return fn.color_twist(image, hue=fn.random.uniform(range=[-36.0, 36.0]), **factors)

    on_gpu = jax.default_backend() == "gpu"
    return _waited(contenders.dali_batches(images, labels, case.batch, case.side, augment, on_gpu))


def ffcv(case, images, labels):
    return _waited(contenders.ffcv_loader(images, labels, case.batch, True, case.side))


def torchvision_loader(images, labels, transform, form, **settings):
    """Shuffled batches of normalized [B, C, H, W] images, and their labels."""
    import torch
    from PIL import Image

    planes = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
    mean, std = (torch.from_numpy(255 * each)[:, None, None] for each in (MEAN, STD))

    def batch(rows):
        if form == "tensors":
            pixels = torch.stack([transform(planes[row]) for row in rows])
        else:
            given = np.asarray if form == "arrays" else Image.fromarray
            pixels = np.stack([transform(given(images[row])) for row in rows])
            pixels = torch.from_numpy(pixels).permute(0, 3, 1, 2)
        return pixels.float().sub_(mean).div_(std), torch.from_numpy(labels[rows])

    rows = range(len(images))
    return torch.utils.data.DataLoader(rows, shuffle=True, collate_fn=batch, **settings)


def _on_every_core(case, images, labels, transform, form):
    settings = {"num_workers": os.cpu_count(), "multiprocessing_context": "fork"}
    loader = torchvision_loader(
        images, labels, transform, form, batch_size=case.batch, drop_last=True, **settings
    )
    while True:
        yield from loader


def torchvision_on_pillow(case, images, labels):
    """For single images, Pillow's are faster than tensors."""
    from torchvision import transforms

    steps = [transforms.RandomResizedCrop(case.side), transforms.RandomHorizontalFlip()]
    steps += [transforms.ColorJitter(*JITTER)] * (case.recipe == JITTERED)
    steps = [transforms.RandAugment()] if case.recipe == POLICY else steps
    return _on_every_core(case, images, labels, transforms.Compose(steps), "Pillow")


def albumentations(case, images, labels):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or importing it asks the internet.
    import albumentations as api
    import cv2

    cv2.setNumThreads(0)  # There is a worker on each core.
    steps = [api.RandomResizedCrop((case.side, case.side)), api.HorizontalFlip()]
    steps = api.Compose(steps + [api.ColorJitter(*JITTER, p=1)] * (case.recipe == JITTERED))
    return _on_every_core(case, images, labels, lambda image: steps(image=image)["image"], "arrays")


def kornia_on_the_device(case, images, labels):
    """Its RandAugment picks the operations once for a whole batch, which is less work."""
    import kornia.augmentation as api
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    planes = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous().to(device)
    steps = [api.RandomResizedCrop((case.side, case.side), cropping_mode="resample")]
    steps += [api.RandomHorizontalFlip()] + [api.ColorJitter(*JITTER)] * (case.recipe == JITTERED)
    steps = [api.auto.RandAugment(2, 9)] if case.recipe == POLICY else steps
    transform = torch.nn.Sequential(*steps, api.Normalize(list(MEAN), list(STD))).to(device)
    with torch.no_grad():
        while True:
            rows = torch.randint(len(planes), (case.batch,), device=device)
            yield transform(planes[rows] / 255)[0, 0, 0, 0].item()  # Waits for it.


EVERY_RECIPE = CROP, JITTERED, POLICY
CONTENDERS = {
    "jaxdata": (ours, EVERY_RECIPE),
    "FFCV": (ffcv, [CROP]),
    "DALI": (dali, EVERY_RECIPE),
    "Albumentations": (albumentations, [CROP, JITTERED]),
    "torchvision": (torchvision_on_pillow, EVERY_RECIPE),
    "kornia": (kornia_on_the_device, EVERY_RECIPE),  # Worth timing only on a GPU.
}


def _images_per_second(contender, case, seconds):
    rows = DATASET_BYTES // (3 * case.stored**2)
    batches = contender(case, *cifar_shaped(rows, side=case.stored))
    group = os.cpu_count()  # Workers finish in groups.
    collections.deque(itertools.islice(batches, 3 * group), 0)
    count = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        collections.deque(itertools.islice(batches, group), 0)
        count += group
    batches.close()
    return count * case.batch / elapsed


def _serve(connection, name, seconds):
    while case := connection.recv():
        connection.send(_images_per_second(CONTENDERS[name][0], Case(*case), seconds))
    os._exit(0)  # Some peers' threads never end.


def _launch(names, seconds):
    """Returns images a second, as [contenders, cases]."""
    context = multiprocessing.get_context("spawn")
    pipes = [context.Pipe() for _ in names]
    for name, (_, theirs) in zip(names, pipes, strict=True):
        context.Process(target=_serve, args=(theirs, name, seconds)).start()
        theirs.close()
    speeds = np.full((len(names), len(CASES)), np.nan)
    for (column, case), (row, name) in itertools.product(enumerate(CASES), enumerate(names)):
        if case.recipe in CONTENDERS[name][1]:
            pipes[row][0].send(tuple(case))
            speeds[row, column] = pipes[row][0].recv()
    for connection, _ in pipes:
        connection.send(None)
    return speeds


def _print_row(title, cells, form):
    """A cell is the median of its launches, then the least."""
    texts = ["" if np.isnan(c[0]) else form.format(np.median(c), c.min()) for c in cells]
    print(f"| {title} | {' | '.join(texts)} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    peers = list(CONTENDERS)[1:]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers[:-1])
    parser.add_argument("--launches", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    names = ["jaxdata", *options.peers]
    speeds = np.stack([_launch(names, options.seconds) for _ in range(options.launches)], -1)
    titles = [f"{case.recipe}, {case.stored} to {case.side}" for case in CASES]
    print(machine())
    print(f"| Thousand images/s | {' | '.join(titles)} |")
    print("|---|" + "---:|" * len(CASES))
    for name, cells in zip(names, speeds / 1000, strict=True):
        _print_row(name, cells, "{:.3g} ({:.3g})")
    for name, cells in zip(names[1:], speeds[1:], strict=True):
        _print_row(f"jaxdata ÷ {name}", speeds[0] / cells, "{:.2f} ({:.2f})")


if __name__ == "__main__":
    main()

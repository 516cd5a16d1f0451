"""Times the heavy augmentations against torchvision, Albumentations, FFCV and, on a GPU, Kornia.

    python benchmarks/augment_speed.py        # With benchmarks/requirements.txt. Linux only.

Batches are 512 normalized float32 images of 32×32×3, with a draw for each image. Each contender
has a process of its own. A peer is left out of the recipes that it lacks a step of.
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import contenders
import numpy as np
from common import MEAN, STD, cifar_shaped, machine

BATCH, JITTER = 512, (0.4, 0.4, 0.4, 0.1)
RECIPES = {
    "Resized crop and flip": "random_resized_crop:32, flip",
    "The same and colour jitter": "random_resized_crop:32, flip, color_jitter:0.4:0.4:0.4:0.1",
    "RandAugment": "rand_augment",
}
CROP, JITTERED, POLICY = RECIPES


def ours_on_one_core(*arguments):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    return ours(*arguments)


def ours(recipe, images, labels):
    import jaxdata

    steps = RECIPES[recipe]
    with tempfile.TemporaryDirectory() as store:
        data = jaxdata.create("rows", {"train": {"image": images, "label": labels}}, data_dir=store)
        yield None
        for batch in jaxdata.load(data, batch_size=BATCH, augment=steps).stream(pad_remainder=True):
            yield batch["image"].block_until_ready()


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


def _torchvision(recipe, images, labels, form):
    from torchvision import transforms
    from torchvision.transforms import v2

    api = transforms if form == "Pillow" else v2  # The faster for each form.
    steps = [api.RandAugment()]
    if recipe != POLICY:
        steps = [api.RandomResizedCrop(32), api.RandomHorizontalFlip()]
        steps += [api.ColorJitter(*JITTER)] * (recipe == JITTERED)
    return _on_every_core(images, labels, api.Compose(steps), form)


def _on_every_core(images, labels, transform, form):
    settings = {"num_workers": os.cpu_count(), "multiprocessing_context": "fork"}
    yield None
    yield from torchvision_loader(
        images, labels, transform, form, batch_size=BATCH, drop_last=True, **settings
    )


def albumentations(recipe, images, labels):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or importing it asks the internet.
    import albumentations as api
    import cv2

    cv2.setNumThreads(0)  # There is a worker on each core.
    steps = [api.RandomResizedCrop((32, 32)), api.HorizontalFlip()]
    transform = api.Compose(steps + [api.ColorJitter(*JITTER, p=1)] * (recipe == JITTERED))
    return _on_every_core(images, labels, lambda image: transform(image=image)["image"], "arrays")


def ffcv(recipe, images, labels):
    yield None
    for batch in contenders.ffcv_loader(images, labels, BATCH, True, resized=True):
        yield batch["image"].block_until_ready()


def torchvision_on_pillow(*arguments):
    return _torchvision(*arguments, "Pillow")


def torchvision_on_tensors(*arguments):
    return _torchvision(*arguments, "tensors")


def kornia_on_the_device(recipe, images, labels):
    """Its RandAugment picks the operations once for a whole batch, which is less work."""
    import kornia.augmentation as api
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    planes = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous().to(device)
    steps = [api.auto.RandAugment(2, 9)]
    if recipe != POLICY:
        steps = [
            api.RandomResizedCrop((32, 32), cropping_mode="resample"),
            api.RandomHorizontalFlip(),
        ]
        steps += [api.ColorJitter(*JITTER)] * (recipe == JITTERED)
    transform = torch.nn.Sequential(*steps, api.Normalize(list(MEAN), list(STD))).to(device)
    yield None
    with torch.no_grad():
        while True:
            batch = transform(planes[torch.randint(len(planes), (BATCH,), device=device)] / 255)
            yield batch[0, 0, 0, 0].item()  # Waits for it.


def _measure(contender, recipe, seconds):
    """Returns images a second."""
    batches = contender(recipe, *cifar_shaped())
    next(batches)  # Its data is ready.
    group = os.cpu_count()  # Workers finish in groups.
    list(itertools.islice(batches, 3 * group))
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        if len(list(itertools.islice(batches, group))) < group:
            break
        count += group
    batches.close()
    return count * BATCH / elapsed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--launches", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--kornia", action="store_true", help="worth it only on a GPU")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    able = dict.fromkeys(
        [ours, ours_on_one_core, torchvision_on_pillow, torchvision_on_tensors], RECIPES
    )
    able |= {albumentations: [CROP, JITTERED], ffcv: [CROP]}
    if options.kornia:
        able = dict.fromkeys(
            [ours, ours_on_one_core, torchvision_on_pillow, kornia_on_the_device], RECIPES
        )
    speeds = np.full((len(able), len(RECIPES), options.launches), np.nan)
    for launch, (column, recipe) in itertools.product(range(options.launches), enumerate(RECIPES)):
        for row, contender in enumerate(able):
            if recipe in able[contender]:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    work = process.submit(_measure, contender, recipe, options.seconds)
                    speeds[row, column, launch] = work.result()
    print(
        machine(),
        f"| Thousand images/s | {' | '.join(RECIPES)} |",
        "|---|---:|---:|---:|",
        sep="\n",
    )
    for contender, row in zip(able, speeds / 1000, strict=True):
        _print_row(contender.__name__.replace("_", " "), row, "{:.1f} ({:.1f})")
    _print_row("ours ÷ the fastest peer", speeds[0] / np.nanmax(speeds[2:], 0), "{:.2f}× ({:.2f})")
    _print_row("ours ÷ ours on one core", speeds[0] / speeds[1], "{:.2f}× ({:.2f})")


def _print_row(title, row, form):
    """A cell is the median of the launches, then the least."""
    cells = ["" if np.isnan(each[0]) else form.format(np.median(each), each.min()) for each in row]
    print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

"""`jaxdata preview`: one timed epoch, and a picture of what a model would see."""

import time
from collections.abc import Sequence

import jax
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxdata._base.errors import printable
from jaxdata._dataset.html import picture
from jaxdata._loader.load import load
from jaxdata._loader.loader import Loader
from jaxdata._text import from_text

_COLUMNS, _MOST, _CELL, _CAPTION, _GAP = 8, 32, 128, 18, 6


def preview(
    name: str,
    split: str | None,
    source: list[str] | None,
    download: bool,
    batch_size: int | None,
    augment: str,
    transform: str,
    normalize: str,
    seed: int,
    output: str | None,
    data_dir: str | None,
) -> None:
    """Runs one epoch, prints what it gave, and writes a labelled picture of the first batch."""
    loader = load(
        name,
        split or "train",
        source=source,
        data_dir=data_dir,
        download=download,
        seed=seed,
        pad_remainder=True,
        batch_size=128 + -128 % jax.device_count() if batch_size is None else batch_size,
        augment=from_text.steps(augment, "augment", "--"),
        transform=from_text.steps(transform, "transform", "--"),
        normalize=from_text.normalize(normalize),
    )
    first = jax.device_get(loader.batch(0))
    start = time.perf_counter()
    for batch in loader:
        jax.block_until_ready(batch["image"])
    speed = len(loader) * len(first["mask"]) / (time.perf_counter() - start)
    views = first["image"] if isinstance(first["image"], dict) else {"": first["image"]}
    images = np.concatenate([view[first["mask"]].ravel() for view in views.values()])
    cells = [
        (loader.denormalize(view[row]), f"{name}: {caption}" if name else caption)
        for row, caption in enumerate(_captions(loader, first)[:_MOST])
        for name, view in views.items()
        if first["mask"][row]
    ]
    path = output or f"{loader.dataset.name}_preview.png"
    grid(cells[:_MOST]).save(path, "PNG")
    print(loader)
    print(f"devices: {', '.join(map(str, loader.sharding.mesh.devices.flat))}")
    print(f"first batch: mean {images.mean(dtype=float):.3f}, std {images.std(dtype=float):.3f}")
    print(f"one epoch: {speed:,.0f} images/s")
    print(printable(f"wrote {path}"))


def _captions(loader: Loader, batch: dict[str, np.ndarray]) -> list[str]:
    if (names := loader.dataset.class_names) is None:
        return [f"row {index}" for index in batch["index"]]
    if batch["label"].ndim == 1:
        return [names[label] for label in batch["label"]]
    return [f"{mix.max():.0%} {names[mix.argmax()]}" for mix in batch["label"]]


def grid(cells: Sequence[tuple[np.ndarray, str]], columns: int = _COLUMNS) -> Image.Image:
    """Images above their captions, all at one scale."""
    largest = np.max([image.shape[:2] for image, _ in cells], 0).tolist()
    scale = _CELL / max(largest)
    scale = int(scale) or scale  # A whole factor keeps pixels square.

    def scaled(shape: Sequence[int]) -> tuple[int, int]:
        return max(1, int(shape[1] * scale)), max(1, int(shape[0] * scale))

    size, columns = scaled(largest), min(columns, len(cells))
    width, height = size[0] + _GAP, size[1] + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", (columns * width + _GAP, -(-len(cells) // columns) * height + _GAP), "white"
    )
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for number, (image, caption) in enumerate(cells):
        left, top = _GAP + number % columns * width, _GAP + number // columns * height
        sheet.paste(
            picture(image).resize(scaled(image.shape), Image.Resampling.NEAREST), (left, top)
        )
        caption = printable(caption[:40])
        while draw.textlength(caption, font) > size[0]:
            caption = caption[:-1]
        draw.text((left, top + size[1] + 1), caption, "black", font)
    return sheet

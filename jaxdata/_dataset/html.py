"""A dataset's summary for notebooks."""

import base64
import html
import io
from collections.abc import Mapping, Sequence

import numpy as np

from jaxdata._base.errors import printable
from jaxdata._dataset.sheet import picture


def _thumbnail(image: np.ndarray) -> str:
    png = io.BytesIO()
    small = picture(image)
    small.thumbnail((128, 128))
    small.save(png, "PNG")
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return f'<img width="64" style="image-rendering:pixelated" src="{source}">'


def _text(value: object) -> str:
    return html.escape(printable(value))


def summary(facts: Mapping[str, object], images: np.ndarray, captions: Sequence[str]) -> str:
    rows = "".join(
        f"<tr><th>{name}</th><td>{_text(fact)}</td></tr>" for name, fact in facts.items()
    )
    cells = "".join(
        f'<td style="text-align:center">{_thumbnail(image)}<br>{_text(caption)}</td>'
        for image, caption in zip(images, captions, strict=True)
    )
    return f"<table>{rows}</table><table><tr>{cells}</tr></table>"

"""`load`'s arguments as text, for flags and the command line."""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from jaxdata._augment.mixing import CutMix, Mixup
from jaxdata._augment.steps import Cutout, Flip, Translate
from jaxdata._batch.normalize import Normalize
from jaxdata._errors import check_choice
from jaxdata._order.samplers import PK, Weighted

_Forms = Mapping[str, tuple[Callable[..., Any], str]]


def _value(text: str) -> int | float | str:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


def _calls(text: str, forms: _Forms) -> list[Any]:
    calls = []
    for item in re.split(r"[,;\s]+", re.sub(r"\s*[:=]\s*", ":", text.lower())):
        if item not in ("", "none"):
            name, *arguments = item.split(":")
            function, usage = forms[check_choice("Each step", name, forms)]
            try:
                calls.append(function(*map(_value, arguments)))
            except TypeError as error:
                raise ValueError(f"{item!r} is not valid. Write it as {usage}.") from error
    return calls


def augment(text: str) -> list[Any]:
    """
    >>> augment("flip, Translate:4:reflect")
    [Flip(), Translate(pixels=4, mode='reflect')]
    """
    forms: _Forms = {
        "flip": (Flip, "flip"),
        "translate": (Translate, "translate:4 or translate:4:reflect"),
        "cutout": (Cutout, "cutout:8 or cutout:8:128"),
    }
    return _calls(text, forms)


def transform(text: str) -> list[Any]:
    return _calls(text, {"mixup": (Mixup, "mixup:0.2"), "cutmix": (CutMix, "cutmix:1.0")})


def sampler(text: str) -> Weighted | PK | None:
    forms: _Forms = {
        "weighted": (Weighted, "weighted:balanced or weighted:balanced:10000"),
        "balanced": (lambda *count: Weighted("balanced", *count), "balanced or balanced:10000"),
        "pk": (PK, "pk:8:4"),
    }
    samplers = _calls(text, forms)
    if len(samplers) > 1:
        raise ValueError("There can be only one sampler.")
    return samplers[0] if samplers else None


def batch_size(text: str | int) -> int | tuple[int, ...]:
    """
    >>> batch_size("512"), batch_size("(4, 256)"), batch_size("4x256")
    (512, (4, 256), (4, 256))
    """
    sizes = re.split(r"\s*[,x]\s*", str(text).lower().strip("()[] ,"))
    if not all(re.fullmatch(r"[1-9][\d_]*", size) for size in sizes):
        raise ValueError("A batch size is a number such as 1024, or a list such as 4,256.")
    return int(sizes[0]) if len(sizes) == 1 else tuple(map(int, sizes))


def normalize(text: str) -> Normalize:
    """
    >>> normalize("None"), normalize("pixel-mean"), normalize("0.5,0.4,0.3:0.25")
    (None, 'pixel_mean', ([0.5, 0.4, 0.3], [0.25]))
    """
    if ":" not in text:
        mode = text.strip().lower().replace("-", "_")
        return None if mode == "none" else mode
    mean, std = ([float(value) for value in part.split(",")] for part in text.split(":", 1))
    return mean, std

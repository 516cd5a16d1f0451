"""EMNIST's six variants. Every edition holds its images transposed."""

import dataclasses
import string
from typing import Any

from jaxdata._catalog.common import CSV, IDX, tfds
from jaxdata._catalog.spec import DatasetSpec, SplitSpec
from jaxdata._files.download import Download

_ARCHIVE = Download(
    "gzip.zip",
    561753746,
    "fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e",
    # From torchvision 0.29's mnist.py.
    ("https://biometrics.nist.gov/cs_links/EMNIST/",),
)
_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"
_LETTERS_TEST = "682a49a6c9b6521b37a051503ef549b7ef65bc7e67737a8d2a05d787b24caacd"


def _variant(
    name: str, train: int, test: int, classes: str, label_base: int = 0, **of_test: Any
) -> DatasetSpec:
    return DatasetSpec(
        name=f"emnist_{name}",
        aliases=("emnist",),
        image_shape=(28, 28, 1),
        splits={
            "train": SplitSpec(train, (_ARCHIVE,)),
            "test": SplitSpec(test, (_ARCHIVE,), **of_test),
        },
        editions=[
            dataclasses.replace(
                plain,
                name=f"EMNIST {plain.name}",
                example=f"emnist-{name}-{plain.example.lstrip('*')}",
                transposed=True,
                label_base=label_base,
            )
            for plain in (IDX, CSV)
        ]
        + [tfds(f"emnist/{name}", transposed=True, label_base=label_base)],
        classes=tuple(classes),
        terms="No licence is stated; cite the authors.",
        citation="Cohen, Afshar, Tapson and van Schaik (2017). EMNIST: an extension of MNIST to "
        "handwritten letters.",
    )


SPECS = (
    _variant(
        "byclass", 697932, 116323, string.digits + string.ascii_uppercase + string.ascii_lowercase
    ),
    _variant("bymerge", 697932, 116323, _MERGED),
    _variant("balanced", 112800, 18800, _MERGED),
    _variant("letters", 124800, 20800, string.ascii_uppercase, 1, label_sha256=_LETTERS_TEST),
    _variant("digits", 240000, 40000, string.digits),
    _variant("mnist", 60000, 10000, string.digits),
)

"""CIFAR-10 and CIFAR-100."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from jaxdata._catalog.common import CONTAINERS, CSV, IMAGES, KERAS_MIRROR, REPACKED, grouped, tfds
from jaxdata._catalog.spec import DatasetSpec, Edition, SplitSpec, Taxonomy
from jaxdata._files.download import Download

_MIRRORS = (
    # From Keras 3.16's cifar10.py and cifar100.py, which check the same SHA-256.
    KERAS_MIRROR,
    # From torchvision 0.29's cifar.py, which has the second. That redirects to the first.
    "https://cave.cs.toronto.edu/kriz/",
    "https://www.cs.toronto.edu/~kriz/",
)


def _editions(
    title: str, label_bytes: tuple[str, ...], stems: Mapping[str, str], **shared: Any
) -> tuple[Edition, ...]:
    def published(format: str, name: str, suffix: str, **own: Any) -> Edition:
        files = {split: stem + suffix for split, stem in stems.items()}
        return Edition(format, name=name, files=files, planar=True, bundled=False, **shared, **own)

    return (
        published("cifar_binary", f"{title} binary", ".bin", label_bytes=label_bytes),
        published("pickle", "CIFAR pickle", ""),
        published("matlab", "MATLAB", ".mat", image_key="data"),
        published("torch7", "CIFAR Torch7", ".t7"),
        *CONTAINERS,
        dataclasses.replace(CSV, planar=True),
        IMAGES,
        *REPACKED,
        tfds(title.lower().replace("-", "")),
    )


@functools.cache
def _cifar100_classes() -> Taxonomy:
    groups, coarse, names = grouped("cifar100.txt")
    return Taxonomy(
        {"label": names, "coarse_label": tuple(sorted(set(groups)))}, {"coarse_label": coarse}
    )


_CIFAR10 = (Download("cifar-10-python.tar.gz", 170498071,
                   "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
                   _MIRRORS),)  # fmt: skip
_CIFAR100 = (Download("cifar-100-python.tar.gz", 169001437,
                    "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
                    _MIRRORS),)  # fmt: skip

CIFAR10 = DatasetSpec(
    name="cifar10",
    image_shape=(32, 32, 3),
    splits={
        "train": SplitSpec(
            50000, _CIFAR10,
            image_sha256="47af8b02cfcfb6cdf3dbbd1969ad7f1b70f4413f6f80f437b020ee4e5bc8304a",
            label_sha256="1431253c7e60f5a2b7e2531aeca20b26a5e5951dcc4977b9c457ebfc43aedb75",
            first_labels=(6, 9, 9, 4, 1, 1, 2, 7, 8, 3),
        ),
        "test": SplitSpec(
            10000, _CIFAR10,
            image_sha256="f9b1e2130bab680db56eb06d886f7f1ad0f1183907ceff4659d1735c890f5b04",
            label_sha256="46759f9470c7bc483fc69c725b42c97033013de7690e19b600cf30381a76b9e5",
            first_labels=(3, 8, 8, 0, 6, 6, 1, 6, 3, 1),
        ),
    },
    editions=_editions("CIFAR-10", ("label",), {"train": "data_batch_#", "test": "test_batch"},
                       train_files=5, telling=True),
    aliases=("cifar",),
    classes=("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse",
             "ship", "truck"),
    terms="No licence is stated; cite the author.",
    citation="Krizhevsky (2009). Learning multiple layers of features from tiny images.",
)  # fmt: skip

CIFAR100 = DatasetSpec(
    name="cifar100",
    image_shape=(32, 32, 3),
    splits={
        "train": SplitSpec(50000, _CIFAR100, first_labels=(19, 29, 0, 11, 1)),
        "test": SplitSpec(10000, _CIFAR100, first_labels=(49, 33, 72, 51, 71)),
    },
    editions=_editions("CIFAR-100", ("coarse_label", "label"), {"train": "train", "test": "test"}),
    aliases=("cifar",),
    classes=_cifar100_classes,
    terms=CIFAR10.terms,
    citation=CIFAR10.citation,
)

SPECS = (CIFAR10, CIFAR100)

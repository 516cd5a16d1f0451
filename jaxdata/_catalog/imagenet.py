"""The downsampled ImageNets of Chrabaszcz et al."""

import dataclasses
import functools

import numpy as np

from jaxdata._catalog.common import IMAGES, TORCH_CACHE, grouped
from jaxdata._catalog.spec import DatasetSpec, Edition, SplitSpec, Taxonomy

_EDITIONS = (
    *(
        Edition(
            format,
            name=f"ImageNet {title}",
            files={"train": f"train_data_batch_#{suffix}", "test": f"val_data{suffix}"},
            label_base=1,
            image_key="data",
            planar=True,
            bundled=False,
            val_as="test",
            train_files=10,
            telling=True,
        )
        for format, title, suffix in (
            ("npz", "npz", ".npz"),
            ("pickle", "pickle", ""),
            ("torch7", "Torch7", ".t7"),
        )
    ),
    TORCH_CACHE,
    dataclasses.replace(IMAGES, val_as="test"),
)


@functools.cache
def _classes() -> Taxonomy:
    wnids, ranks, names = grouped("imagenet.txt")
    in_order = tuple(names[label] for label in np.argsort(ranks))
    return Taxonomy({"label": names, "sorted_label": in_order}, {"sorted_label": ranks}, wnids)


def _imagenet(side: int, *train: str) -> DatasetSpec:
    zips = [f"Imagenet{side}_{part}_npz.zip" for part in (*train, "val")]
    return DatasetSpec(
        name=f"imagenet{side}",
        image_shape=(side, side, 3),
        splits={"train": SplitSpec(1281167), "test": SplitSpec(50000)},
        editions=_EDITIONS,
        aliases=("imagenet",),
        classes=_classes,
        terms="ImageNet's terms of access, which each user accepts at image-net.org.",
        citation="Chrabaszcz, Loshchilov and Hutter (2017). A downsampled variant of ImageNet as "
        "an alternative to the CIFAR datasets.",
        by_hand="ImageNet's terms do not allow an automatic download. Accept them at "
        "https://image-net.org, download the npz edition of the downsampled images (the files "
        f"are under image-net.org/data/downsample/), and pass source={zips} or their folder. The "
        "pickle and .t7 editions work too.",
        val_is_test=True,
        namesakes={
            r"\b(train|valid)_\d+x\d+(\.tar|/)": "belongs to PixelRNN's downsampled ImageNet, "
            "which has the same name but is resized differently and has no labels. This dataset "
            "is the labelled one by Chrabaszcz et al"
        },
    )


SPECS = (
    *(_imagenet(side, "train") for side in (8, 16, 32)),
    _imagenet(64, "train_part1", "train_part2"),
)

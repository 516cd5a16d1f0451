"""Ten classes like CIFAR-10's, with images from ImageNet: STL-10 and CINIC-10."""

from jaxdata._catalog.cifar import CIFAR10
from jaxdata._catalog.common import IMAGES, PARQUET, REPACKED, STL_BINARY, tfds
from jaxdata._catalog.spec import DatasetSpec, SplitSpec
from jaxdata._files.download import Download

_STL10 = Download(
    "stl10_binary.tar.gz",
    2640397119,
    "f31fd99273a1acb8609c8db427cebb1de3f71de77758cdc0e22956e1289b9866",
    (
        # The dataset's home page, where other projects download it with the same SHA-256.
        "https://cs.stanford.edu/~acoates/stl10/",
        # From torchvision 0.29's stl10.py.
        "http://ai.stanford.edu/~acoates/stl10/",
    ),
)
_CINIC10_UUID = "e8e186cc-2688-48f1-aa5a-3fda1a43f8b6"
_CINIC10 = Download(
    "CINIC-10.tar.gz",
    687544992,
    sha256="31b095acf6d75e25a9e028bae82a07a0f94ff6b00671be2802d34ac4efa81a9e",
    # From the stable-datasets library's CINIC-10 builder.
    urls=[
        f"https://datashare.ed.ac.uk/server/api/core/bitstreams/{_CINIC10_UUID}/content",
        f"https://datashare.ed.ac.uk/bitstreams/{_CINIC10_UUID}/download",
    ],
    # Its address before Edinburgh DataShare moved its files.
    mirrors="https://datashare.ed.ac.uk/bitstream/handle/10283/3192/",
)

STL10 = DatasetSpec(
    name="stl10",
    image_shape=(96, 96, 3),
    splits={
        "train": SplitSpec(5000, [_STL10]),
        "test": SplitSpec(8000, [_STL10]),
        "unlabeled": SplitSpec(100000, [_STL10], labelled=False, optional=True),
    },
    editions=(STL_BINARY, PARQUET, IMAGES, *REPACKED, tfds("stl10")),
    split_paths={"unlabeled": r"unlabell?ed[^/]*$"},
    classes=("airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"),
    terms="No licence was found; its images are ImageNet's. Cite the authors.",
    citation="Coates, Lee and Ng (2011). An analysis of single-layer networks in unsupervised "
    "feature learning.",
)

CINIC10 = DatasetSpec(
    name="cinic10",
    aliases=("cinic",),
    image_shape=(32, 32, 3),
    splits={split: SplitSpec(90000, [_CINIC10]) for split in ("train", "val", "test")},
    editions=(IMAGES, PARQUET, *REPACKED),
    classes=CIFAR10.classes,
    terms="Reported as CC BY 4.0; its images are CIFAR-10's and ImageNet's.",
    citation="Darlow, Crowley, Antoniou and Storkey (2018). CINIC-10 is not ImageNet or CIFAR-10.",
)

SPECS = (STL10, CINIC10)

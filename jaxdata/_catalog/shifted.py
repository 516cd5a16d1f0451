"""Test sets for models of another dataset: CIFAR-10-C, CIFAR-100-C, MNIST-C and CIFAR-10.1."""

import dataclasses
import functools

from jaxdata._catalog.cifar import CIFAR10, CIFAR100
from jaxdata._catalog.common import NPZ_PAIRS, tfds
from jaxdata._catalog.mnist import MNIST
from jaxdata._catalog.spec import DatasetSpec, Edition, SplitSpec, Taxonomy
from jaxdata._files.download import Download

_BENCHMARK = ("gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur",
              "motion_blur", "zoom_blur", "snow", "frost", "fog", "brightness", "contrast",
              "elastic_transform", "pixelate", "jpeg_compression")  # fmt: skip
_HELD_OUT = ("gaussian_blur", "saturate", "spatter", "speckle_noise")
_OF_MNIST = ("identity", "shot_noise", "impulse_noise", "glass_blur", "motion_blur", "shear",
             "scale", "rotate", "brightness", "translate", "stripe", "fog", "spatter",
             "dotted_line", "zigzag", "canny_edges")  # fmt: skip


def _with_severity(parent: DatasetSpec) -> Taxonomy:
    # Severities run from 1 to 5. Each is its own label, so that `with_label` can take them.
    return dataclasses.replace(
        parent.taxonomy, names={**parent.taxonomy.names, "severity": tuple("012345")}
    )


def _corrupted(parent: DatasetSpec, archive: Download) -> DatasetSpec:
    first = parent.splits["test"].first_labels
    return DatasetSpec(
        name=f"{parent.name}_c",
        aliases=(f"{parent.name}_corrupted",),
        image_shape=parent.image_shape,
        splits={
            name: SplitSpec(50000, [archive], first_labels=first, optional=name in _HELD_OUT)
            for name in (*_BENCHMARK, *_HELD_OUT)
        },
        editions=[Edition("npy", label_runs=("severity", 5), example="fog.npy and labels.npy")],
        classes=functools.partial(_with_severity, parent),
        terms="Reported as CC BY 4.0; see its Zenodo record.",
        citation="Hendrycks and Dietterich (2019). Benchmarking neural network robustness to "
        "common corruptions and perturbations.",
        parent=parent.name,
    )


CIFAR10_C = _corrupted(CIFAR10, Download(
    "CIFAR-10-C.tar", 2918471680,
    "c72763e101c723b7c507b96205f7e938912a5d587376173b825850cf3cb876a7",
    (
        # The authors' Zenodo record.
        "https://zenodo.org/records/2535967/files/",
        # TorchUncertainty's copy, which other projects download with the MD5 that Zenodo lists.
        "https://huggingface.co/datasets/torch-uncertainty/CIFAR-C/resolve/main/",
    ),
))  # fmt: skip
CIFAR100_C = _corrupted(CIFAR100, Download(
    "CIFAR-100-C.tar", 2918473216, md5="11f0ed0f1191edbf9fa23466ae6021d3",
    # The authors' Zenodo record.
    mirrors="https://zenodo.org/records/3555552/files/",
))  # fmt: skip

_MNIST_C = Download(
    "mnist_c.zip",
    246661575,
    "af9ee8c6a815870c7fdde5af84c7bf8db0bcfa1f41056db83871037fba70e493",
    # The authors' Zenodo record.
    "https://zenodo.org/records/3239543/files/",
)

MNIST_C = DatasetSpec(
    name="mnist_c",
    aliases=("mnist_corrupted",),
    image_shape=MNIST.image_shape,
    splits={
        **{name: SplitSpec(10000, [_MNIST_C]) for name in _OF_MNIST},
        **{f"{name}_train": SplitSpec(60000, [_MNIST_C], optional=True) for name in _OF_MNIST},
    },
    editions=[
        dataclasses.replace(NPZ_PAIRS, name="npy", example="fog/test_images.npy"),
        tfds("mnist_corrupted"),
    ],
    split_paths={
        name + suffix: rf"\b{name.replace('_', '.?')}/(.*/)?[^/]*{part}[^/]*$"
        for name in _OF_MNIST
        for part, suffix in (("test", ""), ("train", "_train"))
    },
    classes=MNIST.classes,
    terms=CIFAR10_C.terms,
    citation="Mu and Gilmer (2019). MNIST-C: a robustness benchmark for computer vision.",
    parent=MNIST.name,
)

# The dataset's own repository.
_RECHT = "https://raw.githubusercontent.com/modestyachts/CIFAR-10.1/master/datasets/"

CIFAR10_1 = DatasetSpec(
    name="cifar10_1",
    image_shape=CIFAR10.image_shape,
    splits={"test": SplitSpec(2000, [
        Download("cifar10.1_v6_data.npy", 6144128,
                 "2997188e5816f5bd545dc77771b6227828c28146049fcecf3fa10775474cacc6", _RECHT),
        Download("cifar10.1_v6_labels.npy", 8128,
                 "ae40beda001693674edc94d925ee8268cfe68905f8f9aff800c8dcdfcd6c9448", _RECHT),
    ])},
    editions=[Edition("npy", example="cifar10.1_v6_data.npy"), tfds("cifar10_1/v6")],
    split_paths={"test": r"(data|images|labels)[^/]*npy[^/]*$"},
    namesakes={r"cifar.?10.1.v[0-57-9]": "belongs to another version than v6, which is served"},
    classes=CIFAR10.classes,
    terms="Those of the Tiny Images, from which it is drawn; cite the authors.",
    citation="Recht, Roelofs, Schmidt and Shankar (2018). Do CIFAR-10 classifiers generalize to "
    "CIFAR-10?",
    parent=CIFAR10.name,
)  # fmt: skip

SPECS = (CIFAR10_C, CIFAR100_C, MNIST_C, CIFAR10_1)

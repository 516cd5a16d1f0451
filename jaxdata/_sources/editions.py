"""The editions in which datasets circulate: a format, plus what the format leaves unsaid."""

import dataclasses
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager as Opened

from jaxdata._readers import cifar, csv_table, idx, parquet
from jaxdata._readers.arrays import Table
from jaxdata._sources import layouts
from jaxdata._sources.layouts import Piece


@dataclasses.dataclass(frozen=True, kw_only=True)
class Edition:
    name: str
    format: str
    example: str
    open: Callable[[Piece], Opened[Table]] | None = None  # Class folders are read as a whole.
    paired: bool = False  # Images and labels are in separate files.
    bundled: bool = False  # One file holds both splits.
    first_label: int = 0  # Fixed by the edition: the smallest label seen would be a guess.
    files_in_train: int = 1
    val_is_test: bool = False
    sign: str = ""  # For `create`, with no catalog: a pattern for "folder words / file words".


_idx = functools.partial(layouts.open_pair, read=idx.open_idx)
_imagenet = functools.partial(
    Edition,
    first_label=1,
    files_in_train=10,
    val_is_test=True,
    sign=r"/ (train data batch \d|val data)",
)
_CIFAR = r"cifar|data batch \d|test batch"

IDX = Edition(
    name="IDX", format="idx", example="train-images-idx3-ubyte.gz", open=_idx, paired=True
)
EMNIST = dataclasses.replace(
    IDX,
    name="EMNIST IDX",
    example="emnist-*-train-images-idx3-ubyte.gz",
    sign=r"\bemnist",
    open=functools.partial(_idx, swap=True),
)
EMNIST_LETTERS = dataclasses.replace(EMNIST, first_label=1, sign=r"\bemnist letters")
KERAS = Edition(
    name="Keras npz", format="keras", example="mnist.npz", open=layouts.open_keras, bundled=True
)
NPZ_PAIRS = Edition(
    name="npz pairs",
    format="npy",
    example="*-train-imgs.npz",
    paired=True,
    open=functools.partial(layouts.open_pair, read=layouts.open_single),
)
NPZ = Edition(name="npz", format="npz", example="train.npz", open=layouts.open_npz)
CSV = Edition(
    name="CSV",
    format="csv",
    example="*train.csv",
    sign=r"^(?!.*\bemnist)",  # Which way up EMNIST's CSV copies are is not known.
    open=lambda piece: csv_table.open_csv(piece.files[0]),
)
PARQUET = Edition(
    name="parquet",
    format="parquet",
    example="train-00000-of-00001.parquet",
    open=lambda piece: parquet.open_parquet(piece.files[0], piece.image_shape),
)
FOLDERS = Edition(name="class folders", format="image", example="train/<class>/*.png")
CIFAR10_BINARY = Edition(
    name="CIFAR-10 binary",
    format="bin",
    example="data_batch_1.bin",
    files_in_train=5,
    open=lambda piece: cifar.open_records(piece.files[0], ("label",)),
    sign=r"cifar 10\b|data batch \d|test batch",
)
CIFAR100_BINARY = Edition(
    name="CIFAR-100 binary",
    format="bin",
    example="train.bin",
    sign=r"cifar 100|(train|test) bin$",
    open=lambda piece: cifar.open_records(piece.files[0], ("coarse_label", "label")),
)
CIFAR_PICKLE = Edition(
    name="CIFAR pickle",
    format="pickle",
    example="cifar-*-python.tar.gz",
    open=layouts.open_pickle,
    sign=_CIFAR + r"|\b(train|test)$",
)
CIFAR_MATLAB = Edition(
    name="MATLAB", format="mat", example="data_batch_1.mat", open=layouts.open_cifar_matlab
)
SVHN = Edition(
    name="MATLAB",
    format="mat",
    example="train_32x32.mat",
    open=layouts.open_svhn,
    sign=r"svhn|32 x 32",
)
CIFAR_T7 = Edition(
    name="CIFAR Torch7",
    format="t7",
    example="data_batch_1.t7",
    open=layouts.open_torch,
    sign=_CIFAR,
)
TORCH_CACHE = Edition(
    name="Torch7 cache",
    format="t7 cache",
    example="<name>.t7",
    bundled=True,
    first_label=1,
    open=functools.partial(layouts.open_torch, bundled=True),
)
IMAGENET_NPZ = _imagenet(
    name="ImageNet npz",
    format="npz",
    example="train_data_batch_1.npz",
    open=functools.partial(layouts.open_npz, imagenet=True),
)
IMAGENET_PICKLE = _imagenet(
    name="ImageNet pickle", format="pickle", example="train_data_batch_1", open=layouts.open_pickle
)
IMAGENET_T7 = _imagenet(
    name="ImageNet Torch7", format="t7", example="train_data_batch_1.t7", open=layouts.open_torch
)

# What `create` tries, in order: an edition with a narrower sign comes before its plainer twin.
ALL = (
    EMNIST_LETTERS, EMNIST, IDX, IMAGENET_NPZ, IMAGENET_PICKLE, IMAGENET_T7, CIFAR10_BINARY,
    CIFAR100_BINARY, CIFAR_PICKLE, CIFAR_T7, SVHN, CIFAR_MATLAB, KERAS, NPZ_PAIRS, NPZ, TORCH_CACHE,
    PARQUET, CSV, FOLDERS,
)  # fmt: skip

"""Where the images and labels lie inside each kind of file."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager as Opened

import numpy as np

from jaxdata._errors import DataError, MissingError, some
from jaxdata._readers import matlab, npz, pickles, t7
from jaxdata._readers.arrays import Array, Shape, Table, from_planar, seems_planar, table_of
from jaxdata._readers.files import File, damaged, warn_unread

_IMAGE_KEYS = ("data", "x", "image", "images")
_LABEL_KEYS = {
    "label": ("labels", "fine_labels", "label", "y", "targets"),
    "coarse_label": ("coarse_labels", "coarse_label"),
}


@dataclasses.dataclass(frozen=True)
class Piece:
    """One file, or an image file and its label file, and what is wanted from it."""

    files: Sequence[File]
    split: str
    image_shape: Shape | None  # The catalog's, if it is a catalog dataset.


def _table(
    name: str, keys: Collection[str], get: Callable[[str], Array], planar: bool = True
) -> Table:
    """The table in a container of named arrays. `planar` says what flat rows in `data` are."""
    spelt = {key.lower(): key for key in keys}
    image = next((spelt[key] for key in _IMAGE_KEYS if key in spelt), None)
    if image is None:
        raise DataError(
            f"{name} holds {some(keys) or 'nothing'}, but no images under the key `data`, `x` or "
            "`images`. Check that it is a dataset's file."
        )
    present = {
        field: [spelt[key] for key in options if key in spelt]
        for field, options in _LABEL_KEYS.items()
    }
    labels = {field: get(found[0]) for field, found in present.items() if found}
    images = get(image)
    flat = planar and image == "data" and len(images.shape) == 2
    return table_of(from_planar(images) if flat else _as_saved(images), labels)


def _as_saved(images: Array) -> Array:
    """Images that no published layout describes, if their shape leaves no doubt."""
    row = images.shape[1:]
    if len(row) == 1 and (side := math.isqrt(row[0])) ** 2 == row[0]:
        return images.map(lambda rows: rows.reshape(len(rows), side, side), (side, side))
    if len(row) == 1 or seems_planar(row):
        raise DataError(
            f"{images.name} has shape {images.shape}, which leaves the order of its channels in "
            "doubt, and whether its labels count from 0, as CIFAR's do, or from 1, as ImageNet's "
            "do. Save it as [N, H, W, C] with labels from 0, or restore its published name."
        )
    return images


def _warn_unread(file: File, keys: Collection[str], known: Collection[str]) -> None:
    warn_unread(file.name, [key for key in keys if key.lower() not in known])


@contextlib.contextmanager
def open_single(file: File) -> Iterator[Array]:
    """The one array in a .npy file, or in a .npz saved without keys."""
    with file.open() as stream:
        zipped = stream.read(2) == b"PK"
    with contextlib.ExitStack() as stack:
        if not zipped:
            yield stack.enter_context(npz.open_npy(file))
        elif len(arrays := stack.enter_context(npz.open_npz(file))) == 1:
            yield arrays.popitem()[1]()
        else:
            raise DataError(f"{file.name} holds {some(arrays)}. Name them `images` and `labels`.")


@contextlib.contextmanager
def open_pair(
    piece: Piece, read: Callable[[File], Opened[Array]], swap: bool = False
) -> Iterator[Table]:
    with contextlib.ExitStack() as stack:
        images, labels = (stack.enter_context(read(file)) for file in piece.files)
        if swap and len(images.shape) == 3:
            images = images.map(lambda rows: rows.swapaxes(1, 2), images.shape[:0:-1])
        yield table_of(_as_saved(images), {"label": labels})


@contextlib.contextmanager
def open_npz(piece: Piece, imagenet: bool = False) -> Iterator[Table]:
    (file,) = piece.files
    with npz.open_npz(file) as arrays:
        if imagenet and "data" not in arrays:
            raise ambiguous_labels(file)
        if not (imagenet or piece.image_shape):
            _warn_unread(
                file, arrays, [*_IMAGE_KEYS, *_LABEL_KEYS["label"], *_LABEL_KEYS["coarse_label"]]
            )
        yield _table(
            file.name, arrays, lambda key: arrays[key](), imagenet or bool(piece.image_shape)
        )


@contextlib.contextmanager
def open_keras(piece: Piece) -> Iterator[Table]:
    (file,) = piece.files
    with npz.open_npz(file) as arrays:
        own = {key[0]: key for key in arrays if key.lower()[1:] == f"_{piece.split}"}
        if not own:
            raise MissingError(
                f"{file.name} holds {some(arrays)}, and no {piece.split} split. Add its file."
            )
        if piece.split == "train":
            _warn_unread(file, arrays, ("x_train", "y_train", "x_test", "y_test"))
        yield _table(file.name, own, lambda key: arrays[own[key]]())


@contextlib.contextmanager
def open_pickle(piece: Piece) -> Iterator[Table]:
    (file,) = piece.files
    content = pickles.read_pickle(file)
    yield _table(
        file.name, content, lambda key: pickles.as_array(f"{file.name}[{key!r}]", content[key])
    )


@contextlib.contextmanager
def open_cifar_matlab(piece: Piece) -> Iterator[Table]:
    (file,) = piece.files
    with matlab.open_mat(file) as variables:
        if "data" not in variables.shapes:
            raise DataError(
                f"{file.name} holds {some(variables.shapes) or 'nothing'}, but not `data` as "
                "CIFAR's files do: it is cut short, or another dataset's. SVHN's, which hold X "
                "and y, need their published names, such as train_32x32.mat."
            )
        yield _table(file.name, variables.shapes, variables.array)


@contextlib.contextmanager
def open_svhn(piece: Piece) -> Iterator[Table]:
    (file,) = piece.files
    with matlab.open_mat(file) as variables:
        shape = variables.shapes.get("X", ())
        if len(shape) != 4 or shape[2] != 3 or "y" not in variables.shapes:
            raise damaged(
                file.name, f"holds X of shape {shape}, not (height, width, 3, images) and y"
            )
        y = variables.array("y")
        labels = y.map(lambda rows: np.where(rows == 10, 0, rows), y.shape[1:])  # 10 means zero.
        yield table_of(variables.array("X", rows_last=True), {"label": labels})


@contextlib.contextmanager
def open_torch(piece: Piece, bundled: bool = False) -> Iterator[Table]:
    (file,) = piece.files
    with t7.open_t7(file) as content:
        if bundled and isinstance(content, dict):
            keys = ("train",) if piece.split == "train" else ("test", "val")
            content = next((content[key] for key in keys if key in content), None)
        if not isinstance(content, dict):
            raise (MissingError if bundled else DataError)(
                f"{file.name} is not a dataset: it holds no table of `data` and `labels` for the "
                f"{piece.split} split. Check that it is the right file."
            )
        tensors = {str(key): each for key, each in content.items() if isinstance(each, t7.Tensor)}

        def get(key: str) -> Array:
            name, tensor = f"{file.name}[{key!r}]", tensors[key]
            if key != "data" or len(tensor.shape) == 3:
                return tensor.array(name)
            if len(tensor.shape) == 4 and not bundled:  # Not the published layout.
                raise ambiguous_labels(file)
            return from_planar(
                (tensor.transposed() if len(tensor.shape) == 2 else tensor).array(name)
            )

        yield _table(file.name, tensors, get)


def ambiguous_labels(file: File) -> DataError:
    return DataError(
        f"{file.name} does not show whether its labels count from 0, as CIFAR's do, or from 1, as "
        "ImageNet's and Torch's do. Use the published layout and name, such as data_batch_1 or "
        "train_data_batch_1."
    )


def class_names(file: File, format: str | None) -> Mapping[str, tuple[str, ...]]:
    """The names in one of CIFAR's meta files, by label field."""
    fields = {
        "label_names": "label",
        "fine_label_names": "label",
        "coarse_label_names": "coarse_label",
    }
    if format == "mat":
        with matlab.open_mat(file) as variables:
            return {fields[key]: variables.names(key) for key in fields if key in variables.shapes}
    if format == "pickle":
        content = pickles.read_pickle(file)
        return {
            fields[key]: pickles.as_names(file.name, content[key])
            for key in fields
            if key in content
        }
    with file.open() as stream:
        lines = stream.read(1 << 20).decode("utf-8-sig", "replace").splitlines()
    field = "coarse_label" if "coarse_label" in file.name.lower() else "label"
    return {field: tuple(line.strip() for line in lines if line.strip())}

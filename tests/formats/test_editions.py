"""Each edition gives back the rows that an independent writer put in."""

import pickle
import sys

import numpy as np
import pytest
import torchfile
import writers as w
from helpers import assert_rows

import jaxdata

GREY = w.rows(23, (28, 28, 1), 10)
COLOUR = w.rows(23, (32, 32, 3), 10)
IMAGENET = w.rows(33, (32, 32, 3), 1000)


def _check(name, src, images, labels, edition, split="train"):
    """Through the catalog, through `info`, and through `create`, which has no catalog to go by."""
    facts = jaxdata.info(name, source=src)
    assert (facts.splits[split], facts.edition) == (len(images), edition)
    assert_rows(jaxdata.dataset(name, split, source=src), images, labels)
    jaxdata.create("mine", source=src)
    assert_rows(jaxdata.dataset("mine", split), images, labels)


def test_cifar_pixels_land_where_the_format_says(src):
    raw = bytearray(np.random.default_rng(0).bytes(3 * 3074))
    raw[0::3074], raw[1::3074] = [4, 19, 0], [99, 0, 7]
    w.save(src / "train.bin", raw)
    fields = jaxdata.dataset("cifar100", source=src).read()
    for n, y, x, c in np.ndindex(3, 32, 32, 3):
        assert fields["image"][n, y, x, c] == raw[n * 3074 + 2 + c * 1024 + y * 32 + x]
    assert (fields["coarse_label"].tolist(), fields["label"].tolist()) == ([4, 19, 0], [99, 0, 7])


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx(src, suffix):
    w.idx(src, *GREY, suffix=suffix)
    _check("mnist", src, *GREY, "IDX")


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("shape", [(7,), (2, 3, 4, 5, 1)])
def test_read_idx(src, dtype, shape):
    array = np.random.default_rng(0).uniform(0 if dtype == "u1" else -120, 120, shape).astype(dtype)
    path = w.save(src / "x.idx.gz", w.idx_bytes(array))
    np.testing.assert_array_equal(jaxdata.read_idx(path, dtype), array, strict=True)
    assert jaxdata.read_idx(str(path)).flags.writeable
    with pytest.raises(jaxdata.DataError, match=f"holds {array.dtype}, not dtype=uint16"):
        jaxdata.read_idx(path, np.uint16)


def test_read_idx_of_rank_zero_and_of_no_rows(src):
    assert jaxdata.read_idx(w.save(src / "a", b"\0\0\x0b\0\x01\x02")) == np.array(258)
    assert jaxdata.read_idx(w.save(src / "b", b"\0\0\x08\2\0\0\0\0\0\0\0\3")).shape == (0, 3)


@pytest.mark.parametrize(("variant", "first"), [("letters", 1), ("digits", 0), ("mnist", 0)])
def test_emnist_is_upright_and_counts_from_zero(src, variant, first):
    w.idx(src, GREY[0].swapaxes(1, 2), GREY[1] + first, f"emnist-{variant}-train", ".gz")
    _check(f"emnist_{variant}", src, *GREY, "EMNIST IDX")


def test_keras_npz(src):
    images, labels = GREY
    w.npz(
        src / "mnist.npz",
        x_test=images[:3, ..., 0],
        x_train=images[..., 0],
        y_train=labels,
        y_test=labels[:3],
    )
    _check("mnist", src, images[:3], labels[:3], "Keras npz", "test")
    assert_rows(jaxdata.dataset("mnist", source=src), *GREY)


@pytest.mark.parametrize("order", "CF")
def test_npz_pairs(src, order):
    w.npz(src / "kmnist-train-imgs.npz", True, arr_0=np.asarray(GREY[0][..., 0], order=order))
    w.npz(src / "kmnist-train-labels.npz", True, arr_0=GREY[1].astype(">i4"))
    _check("kmnist", src, *GREY, "npz pairs")


def test_flat_parquet(src):
    w.flat_parquet(src / "train.parquet", *GREY)
    _check("mnist", src, *GREY, "parquet")


def test_parquet_says_why_pyarrow_cannot_be_imported(src, monkeypatch):
    w.flat_parquet(src / "train.parquet", *GREY)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(jaxdata.DataError, match=r"None in sys\.modules.*`parquet` extra"):
        jaxdata.dataset("mnist", source=src)


def test_hub_parquet_in_several_files(src):
    names = [name.title() for name in jaxdata.info("cifar10").class_names]
    for part, rows in enumerate((slice(9), slice(9, None))):
        path = src / f"plain_text/train-0000{part}-of-00002.parquet"
        w.hub_parquet(path, COLOUR[0][rows], "img", names, label=COLOUR[1][rows])
    _check("cifar10", src, *COLOUR, "parquet")
    assert jaxdata.dataset("mine").class_names == tuple(names)


CIFAR = {
    "CIFAR-10 binary": lambda path, x, y: w.cifar_binary(path.with_suffix(".bin"), x, y),
    "CIFAR pickle": w.python2_pickle,
    "MATLAB": lambda path, x, y: w.mat(
        path.with_suffix(".mat"), data=w.planar(x), labels=y[:, None]
    ),
    "CIFAR Torch7": lambda path, x, y: w.t7_batch(path.with_suffix(".t7"), x, y, ascii=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("edition", CIFAR)
@pytest.mark.parametrize("packed", [None, "cifar.tar.gz", "cifar.zip"])
def test_cifar10(src, edition, packed):
    images, labels = COLOUR[0], COLOUR[1].clip(1)  # No label 0, which must not shift the rest.
    for number, rows in enumerate(np.array_split(np.arange(23), 5), 1):
        CIFAR[edition](src / f"data_batch_{number}", images[rows], labels[rows])
    if packed:
        w.archive(src / packed, w.take(src, "cifar-10-batches/"))
    _check("cifar10", src, images, labels, edition)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_of_every_protocol(src, protocol):
    images, labels = COLOUR
    content = {
        "data": np.asfortranarray(w.planar(images)),
        b"labels": list(labels),
        "names": ["é"],
        "n": None,
    }
    w.save(src / "data_batch_1", pickle.dumps(content, protocol))
    assert_rows(jaxdata.dataset("cifar10", source=src), *COLOUR)


def test_create_reads_cifar100s_names_and_both_labels(src):
    w.pickled(src / "train", *COLOUR, key="fine_labels", coarse_labels=(COLOUR[1] % 2).tolist())
    w.save(
        src / "meta",
        pickle.dumps(
            {b"fine_label_names": list("abcdefghijk"), b"coarse_label_names": [b"x", b"y"]}
        ),
    )
    data = jaxdata.create("mine", source=src)
    assert (data.num_classes, data.with_label("coarse_label").class_names) == (11, ("x", "y"))


def test_svhn_calls_zero_ten(src):
    images, labels = COLOUR
    assert 0 in labels
    for split in ("train", "test"):
        w.mat(
            src / f"{split}_32x32.mat",
            X=images.transpose(1, 2, 3, 0),
            y=np.where(labels, labels, 10)[:, None],
        )
    _check("svhn", src, *COLOUR, "MATLAB")
    assert len(jaxdata.dataset("svhn", "all", source=src)) == 46  # Without `extra`.


IMAGENET_WRITERS = {
    "npz": lambda path, x, y: w.npz(
        path.with_suffix(".npz"), True, data=w.planar(x), labels=y, mean=np.zeros(3072)
    ),
    "pickle": lambda path, x, y: w.pickled(path, x, y, mean=np.zeros(3072)),
    "Torch7": lambda path, x, y: w.t7_batch(path.with_suffix(".t7"), x, y),
}


@pytest.mark.slow
@pytest.mark.parametrize("edition", IMAGENET_WRITERS)
@pytest.mark.parametrize("zipped", [False, True])
def test_imagenet_joins_batches_by_number(src, edition, zipped):
    images, labels = IMAGENET
    for number, rows in enumerate(np.array_split(np.arange(33), 10), 1):
        IMAGENET_WRITERS[edition](
            src / f"train/train_data_batch_{number}", images[rows], labels[rows] + 1
        )
    IMAGENET_WRITERS[edition](src / "val/val_data", images[:4], labels[:4] + 1)
    if zipped:
        src = [
            w.archive(src / f"Imagenet32_{s}.zip", w.take(src / s, f"Imagenet32_{s}/"))
            for s in ("train", "val")
        ]
    _check("imagenet32", src, *IMAGENET, f"ImageNet {edition}")
    for split in ("test", "val", "validation"):
        assert_rows(jaxdata.dataset("imagenet32", split, source=src), images[:4], labels[:4])


def _inside_a_larger_storage(data):
    storage = np.full((data.shape[0] + 2, 2 * data.shape[1] + 3), 7, data.dtype)
    storage[1:-1, 3::2] = data
    return storage[1:-1, 3::2]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"ascii": True}, {"long": "i"}], ids=str)
@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
@pytest.mark.parametrize(
    "view", [np.ascontiguousarray, np.asfortranarray, _inside_a_larger_storage]
)
def test_t7_honours_strides_offsets_and_types(src, view, dtype, options):
    images, labels = w.rows(40, (8, 8, 3), 1000)
    images[0, :2] = 10  # Newlines, which in ascii mode stay raw bytes.
    content = {
        "labels": (labels + 1.0)[:, None],
        "data": view(w.planar(images).T.astype(dtype)),
        "": "",
    }
    path = w.t7(src / "val_data.t7", content, **options)
    if not options:  # The writer itself, against another reader.
        assert np.array_equal(torchfile.load(str(path))[b"data"], w.planar(images).T)
    assert_rows(jaxdata.dataset("imagenet8", "test", source=src), images, labels)


def test_t7_columns_are_read_in_several_blocks(src, monkeypatch):
    monkeypatch.setattr("jaxdata._formats.arrays._BLOCK_BYTES", 3072)
    w.t7_batch(src / "val_data.t7", IMAGENET[0], IMAGENET[1] + 1)
    assert_rows(jaxdata.dataset("imagenet32", "test", source=src), *IMAGENET)


@pytest.mark.parametrize("ascii", [False, True])
def test_torch_cache(src, ascii):
    w.t7_cache(src / "cache.t7", (COLOUR[0][:2], COLOUR[1][:2]), COLOUR, ascii=ascii)
    _check("cifar10", src, *COLOUR, "Torch7 cache", "test")


def test_class_folders_are_numbered_in_string_order_over_all_splits(src):
    images, labels = w.rows(9, (5, 4, 3), 2)
    w.folders(src / "train", images, labels, ["10", "2"])
    w.folders(src / "val", images[:1], [0], ["train"])  # CIFAR-100 has a class of this name.
    w.save(src / "train/2/.hidden.png", b"")
    w.save(src / "preview.png", w.png(images[0, :2]))
    order = np.argsort(labels, kind="stable")
    data = jaxdata.create(
        "mine", source=src, ignore="preview.png", class_names=["10", "2", "train"]
    )
    assert_rows(data, images[order], labels[order])
    assert data.class_names == ("10", "2", "train")
    assert jaxdata.dataset("mine", "validation").labels.tolist() == [2]


def test_class_folders_of_a_catalog_dataset_follow_its_labels(src):
    names = [name.replace("/", "_").upper() for name in jaxdata.info("fashion_mnist").class_names]
    w.folders(src / "training", *GREY, names)
    order = np.argsort(GREY[1], kind="stable")
    assert_rows(jaxdata.dataset("fashion_mnist", source=src), GREY[0][order], GREY[1][order])


def test_grey_palette_and_alpha_images_mix(src):
    grey = GREY[0][0]
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        w.save(src / f"a/{mode}.PNG", w.png(grey, mode))
    assert_rows(
        jaxdata.create("mine", source=src, class_depth=1), np.tile(grey, (5, 1, 1, 3)), [0] * 5
    )

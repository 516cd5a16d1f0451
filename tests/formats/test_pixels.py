"""Arrays, flat rows and odd image files give the right pixels and labels, or a refusal."""

import io
import json
import pickle
import struct
import zlib

import containers as c
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import writers as w
from helpers import assert_rows, says
from PIL import Image

import jaxdata
from jaxdata import DataError
from jaxdata._catalog import CATALOG
from jaxdata._cli import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LABELS = np.arange(12) % 3
COLOUR = w.rows(12, (6, 7, 3), 3)[0]
FILES = list(map(w.png, COLOUR))


def _smooth(height, width, channels=1):
    """Like photographs, in that a pixel resembles its neighbours."""
    steps = np.random.default_rng(0).integers(-3, 4, (12, height, width, channels))
    return (128 + steps.cumsum(1).cumsum(2) // 2).clip(0, 255).astype("u1")


def _npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def _parquet(path, features=None, **columns):
    table = pyarrow.table(columns)
    if features:
        table = table.replace_schema_metadata(
            {"huggingface": json.dumps({"info": {"features": features}})}
        )
    pyarrow.parquet.write_table(table, path)
    return path


USAGE = ["Training"] * 6 + ["PublicTest", "PrivateTest"] * 3


def _fer2013(images, usage):
    cells = (" ".join(map(str, image.ravel())) for image in images)
    rows = [["emotion", "pixels", "Usage"], *zip(map(str, LABELS), cells, USAGE, strict=True)]
    return [",".join(row[: 2 + usage]) for row in rows]


def test_fer2013_is_read_with_its_splits(src):
    images = _smooth(48, 48)
    w.save(src / "fer2013.csv", "\r\n".join(_fer2013(images, True)).encode())
    jaxdata.create("mine", source=src)
    rows = {"train": slice(6), "PublicTest": slice(6, None, 2), "PrivateTest": slice(7, None, 2)}
    for split, at in rows.items():
        assert_rows(jaxdata.dataset("mine", split), images[at], LABELS[at])


@pytest.mark.parametrize("start", [0, 1], ids=["header", "none"])
def test_fer2013_without_usage_is_no_decimal(src, start):
    images = _smooth(48, 48)
    images[:, 0, 0] = 0
    w.save(src / "train.csv", "\n".join(_fer2013(images, False)[start:]).encode())
    assert_rows(jaxdata.create("mine", source=src), images, LABELS)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["csv", "flat parquet", "parquet"])
def test_a_split_column_divides_a_file_of_pixels(src, form):
    images, splits = w.rows(12, (28, 28, 1), 1)[0], np.array(["train", "test", "train"] * 4)
    pixels = {f"pixel{at}": column for at, column in enumerate(images.reshape(12, -1).T)}
    if form == "csv":
        rows = map(",".join, zip(splits, w.csv_lines(images, LABELS), strict=True))
        w.save(src / "all.csv", "\n".join([",".join(["split", "label", *pixels]), *rows]).encode())
    else:
        columns = pixels if "flat" in form else {"image": list(map(w.png, images))}
        _parquet(src / "all.parquet", split=splits, label=LABELS, **columns)
    jaxdata.create("mine", source=src)
    for split in ("train", "test"):
        expected = images[splits == split], LABELS[splits == split]
        assert_rows(jaxdata.dataset("mine", split), *expected)
        assert_rows(jaxdata.dataset("mnist", split, source=src), *expected)


def test_a_split_column_brings_no_test_file_into_train(src):
    _parquet(src / "test.parquet", image=FILES, label=LABELS, split=["train"] * 12)
    assert jaxdata.info("mine", source=src).splits == {"test": 12}


@pytest.mark.parametrize("shape", [(16, 16, 1), (16, 16, 3), (9, 20, 1)])
def test_flat_rows_in_a_matlab_file_are_asked_about(src, shape):
    images = _smooth(*shape)
    stated = {"label_base": 0} | ({} if shape[0] == shape[1] else {"shape": shape})
    for transposed, rows in {
        True: np.stack([image.ravel("F") for image in images]),
        False: images.reshape(12, -1),
    }.items():
        w.mat(src / "train.mat", X=rows, y=LABELS[:, None])
        with pytest.raises(DataError, match=r"transposed=True .--transposed.*transposed=False"):
            jaxdata.create("refused", source=src, **stated)
        data = jaxdata.create(f"mine{transposed}", source=src, transposed=transposed, **stated)
        assert_rows(data, images, LABELS)


@pytest.mark.parametrize("shape", [(18, 32, 1), (32, 18, 1), (14, 56, 1), (10, 15, 1), (18, 32, 3)])
@pytest.mark.parametrize("form", ["npz", "csv"])
def test_flat_rows_that_are_not_square(src, shape, form):
    images = _smooth(*shape)
    if form == "npz":
        w.npz(src / "train.npz", x=images.reshape(12, -1), y=LABELS)
    else:
        w.save(src / "train.csv", "\n".join(w.csv_lines(images, LABELS)).encode())
    with pytest.raises(DataError, match=r"shape=.*--shape"):
        jaxdata.create("refused", source=src)
    assert main(f"create mine --source {src} --shape {','.join(map(str, shape))}".split()) == 0
    assert_rows(jaxdata.dataset("mine"), images, LABELS)


def test_noise_shows_no_width_and_rows_from_across_the_file_count(src, monkeypatch):
    monkeypatch.setattr("jaxdata._formats.arrays._BLOCK_BYTES", 2 * 576)
    w.npz(src / "train.npz", x=w.rows(12, (576,), 1)[0])
    with pytest.raises(DataError, match="shape="):
        jaxdata.create("refused", source=src)
    images = np.concatenate([np.zeros((6, 24, 24, 1), "u1"), _smooth(24, 24)])
    w.npz(src / "train.npz", x=images.reshape(18, -1))
    np.testing.assert_array_equal(jaxdata.create("mine", source=src).read()["image"], images)


@pytest.mark.parametrize("key", ["x", "data"])
@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("period", [2, 3, 4])
def test_stripes_never_pass_for_another_order_of_channels(src, key, axis, period):
    rng = np.random.default_rng(period)
    stripes = rng.integers(0, 250, (12, period, 1, 1)).repeat(32, 2)[:, np.arange(32) % period]
    images = (stripes.swapaxes(1, axis) + rng.integers(0, 5, (12, 32, 32, 3))).astype("u1")
    w.npz(src / "train.npz", **{key: images.reshape(12, -1)}, y=LABELS)
    with pytest.raises(DataError, match="channels='last'"):
        jaxdata.create("refused", source=src, label_base=0)
    data = jaxdata.create("mine", source=src, label_base=0, channels="last", shape=(32, 32, 3))
    assert_rows(data, images, LABELS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mnist", "fashion_mnist", "cifar10"])
def test_real_images_show_their_layout(src, real, name):
    images = jaxdata.dataset(name, "test[:200]", source=real / name).read()["image"][:, 2:26, 2:26]
    forms = [images.reshape(200, -1), *([w.planar(images)] if name == "cifar10" else [])]
    for number, rows in enumerate(forms):
        data = jaxdata.create(f"mine{number}", source=w.npz(src / "train.npz", x=rows))
        np.testing.assert_array_equal(data.read()["image"], images)


def _create(src, form, images, **arguments):
    if form == "arrays":
        return jaxdata.create("mine", {"train": {"image": images, "label": LABELS}}, **arguments)
    if form == "pickle":
        return jaxdata.create(
            "mine", source=w.save(src / "train.pkl", pickle.dumps((images, LABELS))), **arguments
        )
    return jaxdata.create("mine", source=w.npz(src / "train.npz", x=images, y=LABELS), **arguments)


@pytest.mark.parametrize("form", ["arrays", "npz"])
def test_channels_first_is_read_as_such(src, form):
    assert_rows(_create(src, form, np.moveaxis(COLOUR, 3, 1)), COLOUR, LABELS)


@pytest.mark.parametrize("form", ["arrays", "npz"])
@pytest.mark.parametrize("channels", ["first", "last"])
def test_more_than_four_channels_need_an_argument(src, form, channels):
    volumes = w.rows(12, (5, 6, 7), 1)[0]
    with pytest.raises(DataError, match=r"or volumes.*channels='first'"):
        _create(src, form, volumes)
    data = _create(src, form, volumes, channels=channels)
    assert_rows(data, np.moveaxis(volumes, 1, 3) if channels == "first" else volumes, LABELS)
    assert jaxdata.create("copy", {"train": data}).fingerprint == data.fingerprint


@pytest.mark.parametrize("form", ["arrays", "npz", "pickle"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_that_are_all_a_level_over_255(src, form, dtype):
    images = np.resize(np.arange(255, dtype="u1"), COLOUR.shape)
    floats = (images / 255).astype(dtype)
    assert_rows(_create(src, form, floats), floats.astype("f4" if dtype == "f8" else dtype), LABELS)
    assert_rows(_create(src, form, floats, image_dtype="uint8", overwrite=True), images, LABELS)
    others = (images / 300).astype(dtype)
    with pytest.raises(DataError, match="scaled or normalized otherwise"):
        _create(src, form, others, image_dtype="uint8")
    kept = _create(src, form, others, overwrite=True)
    assert_rows(kept, others.astype("f4" if dtype == "f8" else dtype), LABELS)


@pytest.mark.parametrize(
    ("labels", "field", "expected"),
    [
        (np.eye(3)[LABELS], "label", LABELS.astype("i4")),
        (1 - np.eye(3, dtype="u1")[LABELS], "labels", 1 - np.eye(3, dtype="i4")[LABELS]),
        (LABELS + 0.37, "target", (LABELS + 0.37).astype("f4")),
    ],
)
@pytest.mark.parametrize("form", ["npz", "parquet"])
def test_arrays_of_labels(src, form, labels, field, expected):
    if form == "npz":
        w.npz(src / "train.npz", x=COLOUR, y=labels)
    else:
        _parquet(src / "train.parquet", image=FILES, label=labels.tolist())
    rows = jaxdata.create("mine", source=src).read()
    assert set(rows) == {"image", field}
    np.testing.assert_array_equal(rows[field], expected, strict=True)


def test_splits_agree_on_the_type_of_their_labels(src):
    w.npz(src / "all.npz", x_train=COLOUR, y_train=LABELS * 1.0, x_test=COLOUR, y_test=LABELS + 0.5)
    with pytest.raises(DataError, match="label_type='float'"):
        jaxdata.create("mine", source=src)
    assert jaxdata.create("mine", source=src, label_type="float")[2]["target"] == 2


def test_an_array_that_may_be_the_labels_is_not_dropped(src):
    w.npz(src / "train.npz", x=COLOUR, kind=LABELS)
    with pytest.raises(DataError, match=r"has kind besides its images.*label_column"):
        jaxdata.create("mine", source=src)


def test_npz_files_and_keys_name_rarer_splits(src):
    w.npz(src / "train.npz", x=COLOUR), w.npz(src / "dev.npz", x=COLOUR[:2])
    w.npz(src / "more.npz", x_eval=COLOUR[:3])
    assert jaxdata.info("mine", source=src).splits == {"train": 12, "dev": 2, "eval": 3}
    w.npz(src / "train_2.npz", x=COLOUR), w.npz(src / "train_part_1.npz", x=COLOUR)
    with pytest.raises(DataError, match="does not belong with the other files of its split"):
        jaxdata.create("mine", source=src)


@pytest.mark.parametrize(
    ("background", "colour"), [(None, (255, 255, 255)), ("black", (0, 0, 0)), ((9, 80, 200),) * 2]
)
def test_a_cut_out_is_laid_on_its_background(src, background, colour):
    pixels = w.rows(1, (5, 5, 4), 1)[0][0]
    pixels[0, :, 3] = 0
    w.save(src / "a.png", w.png(pixels))
    share = pixels[..., 3:] / 255
    expected = np.rint(pixels[..., :3] * share + np.array(colour) * (1 - share))
    image = jaxdata.create("mine", source=src, background=background)[0]["image"]
    np.testing.assert_array_equal(image, expected)


def _deep_png(values):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">2I5B", *values.shape[1::-1], 16, 2 * (values.ndim == 3), 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("form", ["grey PNG", "colour PNG", "TIFF"])
def test_twelve_bits_in_sixteen(src, form):
    values = np.random.default_rng(0).integers(0, 4000, (8, 8, 3) if "colour" in form else (8, 8))
    if form == "TIFF":
        Image.fromarray(values.astype("u2")).save(src / "scan.tif")
    else:
        w.save(src / "scan.png", _deep_png(values))
    with pytest.raises(DataError, match=rf"from 0 to {values.max()}.*max_value=4095 .--max_value"):
        jaxdata.create("mine", source=src, size=8)
    with pytest.raises(DataError, match="above max_value=1023"):
        jaxdata.create("mine", source=src, size=8, max_value=1023)
    image = jaxdata.create("mine", source=src, size=8, max_value=4095)[0]["image"]
    np.testing.assert_array_equal(image, np.broadcast_to(values.reshape(8, 8, -1) >> 4, (8, 8, 3)))


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_several_pages_or_frames_are_refused(src, suffix):
    first, *others = map(Image.fromarray, COLOUR[:3])
    first.save(src / f"a.{suffix}", save_all=True, append_images=others)
    with pytest.raises(DataError, match="several pages or frames"):
        jaxdata.create("mine", source=src)


def test_a_cameras_preview_is_no_second_page(src):
    first, preview = map(Image.fromarray, COLOUR[:2])
    first.save(src / "a.jpg", "MPO", save_all=True, append_images=[preview])
    np.testing.assert_array_equal(
        jaxdata.create("mine", source=src)[0]["image"], Image.open(src / "a.jpg")
    )


PARQUET_IMAGES = {
    "Array3D": {"pixel_values": COLOUR.tolist()},
    "Array3D, channels first": {"image": np.moveaxis(COLOUR, 3, 1).tolist()},
    "tensor": {"scan": pyarrow.FixedShapeTensorArray.from_numpy_ndarray(COLOUR)},
    "any name": {"photo": [{"bytes": file, "path": None} for file in FILES]},
    "bytes": {"jpg": FILES},
}


@pytest.mark.parametrize("column", PARQUET_IMAGES)
def test_parquet_images_of_any_name_and_form(src, column):
    assert_rows(
        jaxdata.create(
            "a", source=_parquet(src / "a.parquet", label=LABELS, **PARQUET_IMAGES[column])
        ),
        COLOUR,
        LABELS,
    )
    bare = jaxdata.create("b", source=_parquet(src / "b.parquet", **PARQUET_IMAGES[column]))
    np.testing.assert_equal(bare.read(), {"image": COLOUR})


def test_two_image_columns_are_asked_about_and_a_class_label_needs_no_title(src):
    features = {"animal": {"names": list("abc"), "_type": "ClassLabel"}}
    _parquet(src / "train.parquet", features, left=FILES[::-1], right=FILES, animal=LABELS)
    with pytest.raises(DataError, match=r"left, right, and each could be the images.*image_column"):
        jaxdata.create("mine", source=src)
    assert_rows(jaxdata.create("mine", source=src, image_column="right"), COLOUR, LABELS)


def test_a_parquet_list_of_classes(src):
    features = {"labels": {"feature": {"names": list("abc")}, "_type": "Sequence"}}
    data = jaxdata.create(
        "mine", source=_parquet(src / "a.parquet", features, image=FILES[:2], labels=[[0, 1], []])
    )
    assert data.read()["labels"].tolist() == [[1, 1, 0], [0, 0, 0]]


def test_nulls_in_parquet_get_their_true_cause(src):
    _parquet(src / "train.parquet", image=FILES[:3], label=[0, None, 1])
    with pytest.raises(DataError, match=r"Row 1 of \S+ has no label.*are null"):
        jaxdata.create("mine", source=src)
    _parquet(src / "train.parquet", image=[FILES[0], None, FILES[2]], label=[0, 1, 2])
    _parquet(src / "test.parquet", image=FILES[:1], label=pyarrow.array([None], "int64"))
    with pytest.raises(DataError, match=r"Row 1 of \S+ has no image: its cell is null"):
        jaxdata.create("mine", source=src)
    with says("train 2, test 1 without labels"):
        assert_rows(jaxdata.create("mine", source=src, skip_broken=True), COLOUR[[0, 2]], [0, 2])


@pytest.mark.parametrize("form", ["npy files", "npz", "mat", "mat stack"])
def test_colour_images_without_labels_are_not_cut_into_rows(src, form):
    count = 1 if form in ("npz", "mat") else 12
    if form == "npy files":
        for number, image in enumerate(COLOUR):
            w.save(src / f"{number:02}.npy", _npy(image))
    elif form == "npz":
        w.npz(src / "a.npz", image=COLOUR[0])
    else:
        w.mat(src / "a.mat", X=np.moveaxis(COLOUR, 0, 3) if count > 1 else COLOUR[0])
    np.testing.assert_equal(jaxdata.create("mine", source=src).read(), {"image": COLOUR[:count]})


def test_qmnists_labels_given_to_create(src):
    images, columns = (
        w.rows(12, (28, 28, 1), 1)[0],
        np.c_[LABELS, w.rows(12, (7,), 1)[0]].astype("i4"),
    )
    for folder, stem in {"a": "qmnist-train", "b": "train"}.items():
        w.save(src / folder / f"{stem}-images-idx3-ubyte.gz", w.idx_bytes(images[..., 0]))
        w.save(src / folder / f"{stem}-labels-idx2-int.gz", w.idx_bytes(columns))
    assert_rows(jaxdata.create("a", source=src / "a"), images, LABELS)
    with pytest.raises(DataError, match=r"8 numbers for each image's label.*label_column"):
        jaxdata.create("b", source=src / "b")
    assert_rows(jaxdata.create("b", source=src / "b", label_column=0), images, LABELS)


def test_a_folder_of_corruptions_given_to_create(src):
    files = [
        w.save(src / f"{n}.npy", _npy(a))
        for n, a in {"fog": COLOUR, "labels": LABELS, "snow": ~COLOUR}.items()
    ]
    with pytest.raises(DataError, match=r"only file of labels for 2 files of images.*'cifar10_c'"):
        jaxdata.create("mine", source=src)
    assert_rows(jaxdata.create("mine", source=files[:2]), COLOUR, LABELS)


@pytest.mark.parametrize(
    ("image", "label", "encode"),
    [
        ("{}.input.png", "{}.output.cls", w.png),
        ("{0}.v{0}.png", "{0}.v{0}.cls", w.png),
        ("a.b/{}.png", "a.b/{}.cls", w.png),
        ("{}.npy", "{}.cls", _npy),
    ],
)
def test_webdataset_members_as_its_package_groups_them(src, image, label, encode):
    members = {}
    for row in range(12):
        members |= {image.format(row): encode(COLOUR[row]), label.format(row): b"%d" % LABELS[row]}
    assert_rows(
        jaxdata.create("mine", source=w.archive(src / "train-00.tar", members)), COLOUR, LABELS
    )


def test_webdataset_keys_that_differ_only_after_a_dot(src):
    members = {
        f"im.{n}.{e}": data for n in (0, 1) for e, data in (("png", FILES[n]), ("cls", b"1"))
    }
    with pytest.raises(DataError, match=r"agree up to their first dot.*take the dots out"):
        jaxdata.create("mine", source=w.archive(src / "train-00.tar", members))


@pytest.mark.parametrize("compress", [bytes, zlib.compress])
def test_kaggles_tfrecords(src, compress):
    for number, rows in enumerate([range(5), range(5, 10), range(10, 12)]):
        records = (
            c.example({"image": FILES[n], "target": LABELS[n], "image_name": b"a"}) for n in rows
        )
        path = w.save(src / f"ld_train{number:02}-{len(rows)}.tfrec", compress(c.framed(*records)))
    assert_rows(jaxdata.create("mine", source=src), COLOUR, LABELS)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(DataError, match="cut short"):
        jaxdata.create("cut", source=src)


@pytest.mark.parametrize("names", [None, list(map(str, range(37)))])
def test_tfds_keeps_emnist_sideways_with_letters_from_one(src, names):
    images = w.rows(12, (28, 28, 1), 1)[0]
    folder = c.tfds(src, "emnist/letters", {"train": (images.swapaxes(1, 2), LABELS + 1)}, names)
    assert_rows(jaxdata.create("mine", source=folder), images, LABELS)
    assert_rows(jaxdata.dataset("emnist_letters", source=src), images, LABELS)


def test_the_hubs_tiny_imagenet_has_other_ids_for_eighteen_classes(src):
    taxonomy = CATALOG["tiny_imagenet"].taxonomy
    renamed = {taxonomy.codes[label]: other for other, label in taxonomy.aliases.items()}
    names = sorted(renamed.get(wnid, wnid) for wnid in taxonomy.codes)
    assert sum(a != b for a, b in zip(names, taxonomy.codes, strict=True)) == 189
    # As published lists of the hub's labels have them.
    hub = {0: "goldfish", 11: "koala", 54: "abacus", 199: "orange"}
    c.arrow(src / "valid.arrow", [w.png(np.zeros((64, 64, 3), "u1"))] * 4, list(hub), names)
    data = jaxdata.dataset("tiny_imagenet", "test", source=src)
    assert [data.class_names[label] for label in data.labels] == list(hub.values())


def test_the_stated_limits_are_reached(src):
    row = "7" + ",0" * 784
    for extra, message in ((0, None), (1, "past the limit|no row of pixel values")):
        for text in ("Title\n" * (100 + extra) + row, row.ljust(2**20 + extra) + "\r\n"):
            path = w.save(src / "train.csv", text.encode())
            if message:
                with pytest.raises(DataError, match=message):
                    jaxdata.dataset("mnist", source=path)
            else:
                assert jaxdata.dataset("mnist", source=path).labels.tolist() == [7]
    deep = np.zeros((12, *[1] * 30), "i4")
    assert jaxdata.create("a", {"train": {"image": COLOUR, "f": deep}}).read()["f"].ndim == 31
    with pytest.raises(ValueError, match="32 axes; the limit is 31"):
        jaxdata.create("b", {"train": {"image": COLOUR, "f": deep[..., None]}})


def _digits():
    data = jaxdata.dataset("fashion_sample", "test")[:60].read()
    return data["image"], data["label"]


@pytest.mark.parametrize("key", ["test_idx", "trainIndices"])
def test_an_array_that_divides_the_rows_is_not_passed_over(src, key):
    images, labels = _digits()
    np.savez(src / "all.npz", images=images, labels=labels, **{key: np.arange(20)})
    with pytest.raises(jaxdata.DataError, match=f"holds {key}, which may divide its rows"):
        jaxdata.create("mine", source=src)


def test_short_names_of_splits_in_an_npz(src):
    images, labels = _digits()
    np.savez(src / "all.npz", Xtr=images[:50], Ytr=labels[:50], Xte=images[50:], Yte=labels[50:])
    jaxdata.create("mine", source=src)
    assert_rows(jaxdata.dataset("mine", "test"), images[50:], labels[50:])


def test_an_npz_saved_without_keys_holds_images_and_then_labels(src):
    images, labels = _digits()
    np.savez(src / "train.npz", images[:50], labels[:50])
    np.savez_compressed(src / "test.npz", images[50:], labels[50:])
    assert_rows(jaxdata.create("mine", source=src), images[:50], labels[:50])
    assert_rows(jaxdata.dataset("mine", "test"), images[50:], labels[50:])


@pytest.mark.parametrize("kind", ["npz", "bytes", "npy", "hdf5"])
def test_an_array_of_names_is_labels(src, kind):
    images, _ = _digits()
    names = {"train": ["dög", "cat", "ant", "cat"], "test": ["dög", "cat"]}
    for split, own in names.items():
        pixels = images[: len(own)]
        if kind == "npy":
            np.save(src / f"X_{split}.npy", pixels), np.save(src / f"y_{split}.npy", own)
        elif kind == "hdf5":
            with pytest.importorskip("h5py").File(src / f"{split}.h5", "w") as file:
                file["images"], file["labels"] = pixels, own
        else:
            texts = np.char.encode(own) if kind == "bytes" else own
            np.savez(src / f"{split}.npz", images=pixels, labels=texts)
    train = jaxdata.create("mine", source=src)
    assert train.class_names == ("ant", "cat", "dög")
    assert_rows(train, images[:4], [2, 1, 0, 1])
    assert_rows(jaxdata.dataset("mine", "test"), images[:2], [2, 1])


def _save_x_and_y(src, header, ids, y_lines):
    images, labels = _digits()
    rows = images.reshape(60, -1) if ids is None else np.c_[ids, images.reshape(60, -1)]
    np.savetxt(src / "X_train.csv", rows, "%d", ",", header=header, comments="")
    (src / "y_train.csv").write_text("\r\n".join(y_lines(labels.tolist())), "utf-8-sig")
    return images, labels


TITLES = ",".join(map(str, range(784)))
IDS = list(range(159, 99, -1))


def _with_ids(labels):
    return [f"{key},{label}" for key, label in zip(IDS, labels, strict=True)]


@pytest.mark.parametrize(
    ("header", "ids", "y_lines"),
    [
        ("", None, lambda labels: map(str, labels)),
        ("", None, lambda labels: ["Label", *(f"{each:.18e}" for each in labels)]),
        (TITLES, None, lambda labels: ["0", *map(str, labels), "", ""]),
        (f",{TITLES}", IDS, lambda labels: [",0", *_with_ids(labels)]),
        (f"ID,{TITLES}", IDS, lambda labels: ["ID,y", *sorted(_with_ids(labels))]),
    ],
    ids=["bare", "savetxt", "pandas", "indexed", "joined"],
)
def test_a_csv_of_pixels_takes_its_labels_from_the_file_next_to_it(src, header, ids, y_lines):
    images, labels = _save_x_and_y(src, header, ids, y_lines)
    assert_rows(jaxdata.create("mine", source=src), images, labels)


@pytest.mark.parametrize(
    ("header", "ids", "y_lines", "message"),
    [
        ("", None, lambda labels: map(str, labels[1:]), "59 labels for the 60"),
        (TITLES, None, lambda labels: ["0", *map(str, labels[1:])], "59 labels"),
        (f"ID,{TITLES}", range(60), lambda labels: ["ID,y", *_with_ids(labels)], "the id"),
        ("", IDS, lambda labels: map(str, labels), "a column that reads as labels"),
    ],
    ids=["short", "short under a title", "other ids", "untitled ids"],
)
def test_a_file_of_labels_that_does_not_fit_is_refused(src, header, ids, y_lines, message):
    _save_x_and_y(src, header, ids, y_lines)
    with pytest.raises(jaxdata.DataError, match=message):
        jaxdata.create("mine", source=src)


def test_labels_in_a_file_of_their_own_or_in_files_names_are_not_dropped(src):
    images, labels = _digits()
    (src / "csv").mkdir(), (src / "npy").mkdir()
    np.savetxt(src / "csv/X_train.csv", images.reshape(60, -1), "%d", ",")
    np.savetxt(src / "csv/solution.csv", labels, "%d")
    np.save(src / "npy/cat.npy", images[:30]), np.save(src / "npy/dog.npy", images[30:])
    for folder, message in {
        "csv": r"solution\.csv is named for labels",
        "npy": "one class",
    }.items():
        with pytest.raises(jaxdata.DataError, match=message):
            jaxdata.create(folder, source=src / folder)
        bare = jaxdata.create(folder, source=src / folder, label_column="none")
        assert np.array_equal(bare.read()["image"], images)


@pytest.mark.parametrize("has_index", [False, True])
def test_a_data_frame_with_a_label_after_its_numbered_columns(src, has_index):
    images, labels = _digits()
    rows = np.c_[np.arange(60), images.reshape(60, -1), labels][:, not has_index :]
    header = "," * has_index + ",".join(map(str, range(784))) + ",label"
    np.savetxt(src / "frame.csv", rows, "%d", ",", header=header, comments="")
    assert_rows(jaxdata.create("mine", source=src), images, labels)


@pytest.mark.parametrize("is_one_hot", [False, True])
def test_pixels_and_labels_as_savetxt_writes_them(src, is_one_hot):
    images, labels = _digits()
    np.savetxt(src / "X_train.csv", images.reshape(60, -1), delimiter=",")
    np.savetxt(src / "y_train.csv", np.eye(10)[labels] if is_one_hot else labels, delimiter=",")
    assert_rows(jaxdata.create("mine", source=src), images, labels)

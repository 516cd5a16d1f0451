"""TFDS folders, Hugging Face's Arrow files and WebDataset shards."""

import json
import shutil

import containers as c
import numpy as np
import pyarrow.parquet
import pytest
import writers as w
from helpers import assert_rows, files_in, says, sha256

import jaxdata
from jaxdata import DataError, SplitSpec
from jaxdata._catalog import CATALOG

IMAGES, LABELS = ROWS = w.rows(5, (3, 4, 3), 3)
FILES = list(map(w.png, IMAGES))
GREY = w.rows(4, (28, 28, 1), 10)


@pytest.mark.slow
def test_the_folder_that_tfds_wrote(more_samples):
    root = more_samples / "tensorflow_datasets"
    with says("TensorFlow Datasets has shuffled"):
        data = jaxdata.dataset("mnist", "test", source=root)
    assert sha256(data.read()["image"]).startswith("a85d8dffc6063fb89dcbc2122651701e")
    assert data.labels[:10].tolist() == [2, 0, 4, 8, 7, 6, 0, 6, 3, 1] and not data.official
    assert jaxdata.info("mine", source=root).splits == {"test": 10000}


@pytest.mark.slow
def test_tfds_holds_the_published_rows_with_their_labels(more_samples, real):
    def pairs(data):
        return sorted(zip(map(bytes, data.read()["image"]), data.labels, strict=True))

    own = jaxdata.create("mine", source=more_samples / "tensorflow_datasets")
    assert pairs(own) == pairs(jaxdata.dataset("mnist", "test", source=real / "mnist"))


@pytest.mark.parametrize("order", [1, -1])
def test_imagenet_resized_gets_our_labels_in_whatever_order_it_lists_them(src, monkeypatch, order):
    spec = CATALOG["imagenet8"]
    monkeypatch.setitem(spec.splits, "test", SplitSpec(4))
    images, wnids = w.rows(4, (8, 8, 3), 1)[0], spec.taxonomy.codes[::order]
    labels = [wnids.index(each) for each in ("n02119789", "n01440764", "n02100735", "n02119789")]
    c.tfds(src, "imagenet_resized/8x8", {"validation": (images, labels)}, wnids)
    c.tfds(src, "imagenet_resized/16x16", {"validation": ROWS}, wnids)
    with says("TensorFlow Datasets has shuffled its rows"):
        data = jaxdata.dataset("imagenet8", "test", source=src)
    assert_rows(data, images, [0, 448, 1, 0])
    assert data.read()["sorted_label"][:2].tolist() == [278, 0] and not data.official


def test_a_tfds_root_gives_each_dataset_its_own_folder(src):
    other = GREY[0][::-1], GREY[1] + 1
    c.tfds(src, "mnist", {"test": GREY})
    c.tfds(src, "binarized_mnist", {"test": other})
    c.tfds(src, "emnist/letters", {"test": other})
    c.tfds(src, "emnist/mnist", {"test": GREY})
    c.tfds(src, "mnist_corrupted/fog", {"test": (255 - GREY[0], GREY[1]), "train": GREY})
    assert_rows(jaxdata.dataset("mnist", "test", source=src), *GREY)
    assert_rows(jaxdata.dataset("mnist_c", "fog", source=src), 255 - GREY[0], GREY[1])
    letters = jaxdata.dataset("emnist_letters", "test", source=src)
    assert_rows(letters, other[0].swapaxes(1, 2), GREY[1])
    c.tfds(src, "mnist", {"test": GREY}, version="2.0.0")
    with pytest.raises(DataError, match="versions and configs"):
        jaxdata.create("mine", source=src / "mnist")


def test_create_reads_tfds_with_its_names_and_an_unlabelled_split(src):
    c.tfds(src, "pets", {"train": ROWS, "test": (IMAGES, [-1] * 5)}, ["dog", "cat", "emu"])
    data = jaxdata.create("mine", source=w.archive(src / "all.zip", w.take(src)))
    assert_rows(data, *ROWS)
    assert data.class_names == ("dog", "cat", "emu")
    assert jaxdata.dataset("mine", "test").labels is None


def test_bare_records_ask_where_imagenets_labels_start(src):
    keys = (
        {"image/encoded": f, "image/class/label": n + 1, "x": 0.5}
        for f, n in zip(FILES, LABELS, strict=True)
    )
    path = w.save(src / "train-00000-of-00001.gz", c.framed(*map(c.example, keys)))
    with pytest.raises(DataError, match="label_base=1"):
        jaxdata.create("mine", source=path)
    assert_rows(jaxdata.create("mine", source=src, label_base=1), *ROWS)
    assert jaxdata.dataset("mine").read()["x"].tolist() == [0.5] * 5


def _flip(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("*00001-of*", _flip(0), "damaged at the start of record 0"),
        ("*00001-of*", _flip(-9), "CRC of record 1"),
        ("*00001-of*", lambda data: data[:-1], "cut short"),
        ("*00001-of*", lambda data: data[: len(data) // 2], "has 1 records, and TFDS wrote 2"),
        ("*00001-of*", lambda data: c.framed(b"\x0a\x7f"), "not a tf.train.Example"),
        ("*00001-of*", lambda data: c.framed(*[c.example({"image": FILES[0]})] * 2), "same fields"),
        (
            "*00000-of*",
            lambda data: c.framed(c.example({"text": b""})),
            "holds text, but no images",
        ),
        ("*00001-of*", None, "number 2 of 2 is missing"),
        ("*.json", lambda data: data[:-5], "dataset_info.json is cut short"),
        ("*.txt", lambda data: b"dog", "out of range"),
    ],
)
def test_a_damaged_tfds_folder_stores_nothing(src, store, file, change, message):
    path = next(c.tfds(src, "pets", {"train": ROWS}, "abc").glob(file))
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises((DataError, ValueError), match=message):
        jaxdata.create("mine", source=src)
    assert not files_in(store)


@pytest.mark.parametrize("new", [pyarrow.ipc.new_stream, pyarrow.ipc.new_file])
@pytest.mark.parametrize(
    "layout", ["me___pets/default/0.0.0/9f86d0/pets-train-{}.arrow", "train/data-{}.arrow"]
)
def test_hugging_faces_cache_and_saved_folders(src, layout, new):
    for number, rows in enumerate((slice(3), slice(3, None))):
        path = src / layout.format(f"{number:05}-of-00002")
        c.arrow(path, FILES[rows], LABELS[rows], "cab", new)
    c.arrow(path.with_name("cache-1a_00000_of_00002.arrow"), FILES[:1], [0])
    data = jaxdata.create("mine", source=src)
    assert_rows(data, *ROWS)
    assert data.class_names == ("c", "a", "b")


def test_an_arrow_file_that_ends_between_batches_is_refused(src):
    path = c.arrow(src / "mnist-test.arrow", list(map(w.png, GREY[0])), GREY[1])
    assert_rows(jaxdata.dataset("mnist", "test", source=src), *GREY)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(DataError, match="cut short"):
        jaxdata.dataset("mnist", "test", source=src)


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_hugging_faces_small_imagenet_is_pointed_to_create(src, suffix):
    images, path = w.rows(2, (32, 32, 3), 1)[0], src / f"me___imagenet-1k-32x32/train.{suffix}"
    c.arrow(path, list(map(w.png, images)), [0, 999])
    if suffix == "parquet":
        w.hub_parquet(path, images, label=[0, 999])
    with pytest.raises(DataError, match=r"resized another way.*jaxdata\.create\(name, source"):
        jaxdata.dataset("imagenet32", source=path.parent)
    assert_rows(jaxdata.create("mine", source=src), images, [0, 999])


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
def test_webdataset_shards_join_by_number_and_keep_their_rows_order(src, suffix):
    for number in range(11):
        rows = slice(number % 4, number % 4 + 2)
        c.webdataset(src / f"pets1k-train-{number}{suffix}", FILES[rows], LABELS[rows], "PNG")
    c.webdataset(src / f"pets1k-validation-00{suffix}", FILES, LABELS)
    rows = [number % 4 + each for number in range(11) for each in (0, 1)]
    assert_rows(jaxdata.create("mine", source=src), IMAGES[rows], LABELS[rows])
    assert jaxdata.info("mine", source=src).splits == {"train": 22, "validation": 5}


def test_the_catalog_takes_webdataset(src):
    c.webdataset(src / "test/0.tar", list(map(w.png, GREY[0])), GREY[1])
    assert_rows(jaxdata.dataset("mnist", "test", source=src), *GREY)


def test_webdataset_labels_in_json_or_nowhere(src):
    members = {}
    for n, file in enumerate(FILES):
        facts = json.dumps({"label": int(LABELS[n]), "age": n}).encode()
        members |= {f"{n}.json": facts, f"{n}.png": file}
    path = w.archive(src / "a/00000.tar", members)
    assert_rows(jaxdata.create("a", source=path), *ROWS)
    assert_rows(jaxdata.create("b", source=path, label_column="age"), IMAGES, range(5))
    with pytest.raises(DataError, match="holds file, label, age"):
        jaxdata.create("c", source=path, label_column="kind")
    w.archive(src / "b/shard-0.tar", {"a.png": FILES[0]})
    assert jaxdata.create("d", source=src / "b", format="webdataset").labels is None


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"b.png": FILES[1]}, "has no label"),
        ({"b.png": FILES[1], "b.cls": b"NaN"}, "b has the label 'NaN'"),
        ({"b.cls": b"1"}, "b has no image"),
        ({"b.png": b"", "b.cls": b"1"}, r"b\.png is cut short"),
        ({"./a.cls": b"2"}, "twice"),
        ({"a.seg.png": FILES[1]}, "png, seg.png, and each could be the images"),
    ],
)
def test_a_bad_webdataset_row_is_named(src, store, members, message):
    w.archive(src / "train-00.tar", {"a.png": FILES[0], "a.cls": b"0"} | members)
    with pytest.raises(DataError, match=message):
        jaxdata.create("mine", source=src)
    assert not files_in(store)


def test_a_first_row_without_a_label_does_not_hide_the_others(src):
    members = {"a.png": FILES[0], "a.txt": b"A cat", "b.png": FILES[1], "b.cls": b"1"}
    with pytest.raises(DataError, match="/a has no label"):
        jaxdata.create("mine", source=w.archive(src / "00.tar", members))
    path = w.archive(src / "00.tar", members | {"a.cls": b"\xef\xbb\xbf2\r\n"})
    assert_rows(jaxdata.create("mine", source=path), IMAGES[:2], [2, 1])
    assert jaxdata.dataset("mine").column("txt").tolist() == ["A cat", None]


def test_missing_and_cut_shards_are_noticed(src):
    first = c.webdataset(src / "train-00.tar", FILES, LABELS)
    names = {"splits": {"train": {"filenames": ["train-00.tar", "train-01.tar"]}}}
    w.save(src / "_info.json", json.dumps(names).encode())
    with pytest.raises(DataError, match=r"lists train-01\.tar"):
        jaxdata.create("mine", source=src)
    shutil.copy(first, src / "train-01.tar")
    assert_rows(jaxdata.create("mine", source=src), np.tile(IMAGES, (2, 1, 1, 1)), [*LABELS] * 2)
    first.write_bytes(first.read_bytes()[:4096])
    with pytest.raises(DataError, match=r"train-00\.tar is cut short"):
        jaxdata.create("other", source=src)


def _described(*rows):
    return {f"im{n}.{e}": data for n in rows for e, data in (("png", FILES[n]), ("json", b"{}"))}


@pytest.mark.parametrize("home", ["labels.csv", "labels.csv.zip", "photos-2023.tar"])
def test_a_table_labels_a_numbered_tar_of_described_images(src, home):
    table = {"labels.csv": b"id,label\nim0,cat\nim1,dog\nim2,cat\n"}
    w.archive(src / "photos-2023.tar", _described(0, 1, 2) | (table if ".tar" in home else {}))
    if home in table:
        w.save(src / home, table[home])
    elif ".zip" in home:
        w.archive(src / home, table)
    assert_rows(jaxdata.create("mine", source=src), IMAGES[:3], [0, 1, 0])


@pytest.mark.parametrize("names", [("n01440764", "n01443537"), ("cats-00", "dogs-00")])
def test_numbered_tars_of_described_images_may_be_classes(src, names):
    for row, name in enumerate(names):
        w.archive(src / f"train/{name}.tar", _described(row))
    data = jaxdata.create("mine", source=src)
    assert_rows(data, IMAGES[:2], [0, 1])
    assert data.class_names == names


def test_the_parquet_that_describes_a_shard_is_left_out(src):
    for row in range(2):
        w.archive(src / f"0000{row}.tar", _described(row))
        facts = pyarrow.table({"url": ["a"], "width": [4], "height": [3]})
        pyarrow.parquet.write_table(facts, src / f"0000{row}.parquet")
    w.save(src / "README.txt", b"Two shards.")
    with says("no classes"):
        data = jaxdata.create("mine", source=src)
        np.testing.assert_array_equal(data.read()["image"], IMAGES[:2])
        assert data.labels is None
        for row in range(2):
            w.hub_parquet(src / f"0000{row}.parquet", IMAGES[:1], label=[row])
    with pytest.raises(jaxdata.DataError, match="format='parquet' or 'webdataset'"):
        jaxdata.create("embedded", source=src)
    assert_rows(jaxdata.create("embedded", source=src, format="parquet"), IMAGES[[0, 0]], [0, 1])


def test_an_imagefolder_cache_points_to_its_images(src):
    table = pyarrow.table({"image": [{"bytes": None, "path": "/pets/cat/1.jpg"}], "label": [0]})
    path = w.save(src / "imagefolder-train.arrow", b"")
    with pyarrow.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(DataError, match=r"/pets/cat/1\.jpg: pass the folder .* as source="):
        jaxdata.create("mine", source=src, size=8)

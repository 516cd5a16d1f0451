"""Image files get the labels and splits that their folders or their table mean."""

import io

import numpy as np
import pytest
import writers as w
from helpers import says
from PIL import Image

import jaxdata

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def _put(src, *paths):
    """Each image's shade is its place among the paths."""
    for shade, path in enumerate(paths):
        w.save(src / path, w.png(np.full((2, 3, 1), shade, "u1")))
    return src


def _stored(src, **arguments):
    """For each split, its rows' shades and classes."""
    jaxdata.create("mine", source=src, **arguments)
    splits = {split: jaxdata.dataset("mine", split) for split in jaxdata.info("mine").splits}
    return {
        split: [
            (row["image"].item(0), data.class_names and data.class_names[row["label"]])
            for row in data
        ]
        for split, data in splits.items()
    }


@pytest.mark.parametrize(
    "folders",
    [
        ("train/images", "test/images"),
        ("train_images", "test_images"),
        ("data/Images-Train", "data/Images-Test"),
        ("training_set/imgs", "test_set/imgs"),
        ("cats_train", "cats_test"),
        ("train/train", "test/test"),
        ("train2017", "test2017"),
    ],
    ids="+".join,
)
def test_folders_that_name_only_splits_give_no_label(src, folders):
    _put(src, *(f"{folder}/a.png" for folder in folders))
    assert _stored(src) == {"train": [(0, None)], "test": [(1, None)]}


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["images/a", "images/b"], {"train": [(0, None), (1, None)]}),
        (["pets/images/a"], {"train": [(0, None)]}),
        (["train_station/a", "test_tube/a"], {"train": [(1, "test_tube"), (0, "train_station")]}),
        (["train/a", "truck/a"], {"train": [(0, "train"), (1, "truck")]}),
        (["cat/images/a", "dog/images/a"], {"train": [(0, "cat"), (1, "dog")]}),
        (
            ["train/cat/a", "train/dog/a", "test/a"],
            {"train": [(0, "cat"), (1, "dog")], "test": [(2, None)]},
        ),
    ],
    ids=lambda each: each[0] if isinstance(each, list) else "",
)
def test_which_folder_is_the_class(src, paths, expected):
    assert _stored(_put(src, *(f"{path}.png" for path in paths))) == expected


def test_two_copies_are_not_one_dataset(src):
    _put(src, "train/cat/1.png", "train_set/cat/2.png")
    with pytest.raises(jaxdata.DataError, match="two folders for one class"):
        jaxdata.create("mine", source=src)


PLAIN = "id,label\n10,sea lion\n2,cat\n007,émeu\n"
TABLES = {
    "header": PLAIN,
    "no header": PLAIN.split("\n", 1)[1],
    "suffixes": "10.png,sea lion\n2.PNG,cat\n007.png,émeu",
    "paths": "file_name,label\ntrain/10.png,sea lion\n./train/2.png,cat\ntrain\\007.png,émeu",
    "ids as a spreadsheet leaves them": "Id,Label\n10.0,sea lion\n2.0,cat\n7.0,émeu",
    "semicolons": "sep=;\n" + PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "Excel": "\ufeff" + PLAIN.replace("\n", ",\r\n"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "quotes": '"id","label"\n"10","sea lion"\n"2","cat"\n"007","émeu"',
    "padding": PLAIN.replace(",", " , "),
    "title and empty rows": "My pets, 2020\n,\n\n" + PLAIN.replace("\n", "\n,\n"),
    "title without header": "My pets\n" + PLAIN.split("\n", 1)[1],
    "label first": "class,image\nsea lion,10\ncat,2\némeu,007",
    "pandas": ",file,label\n0,10.png,sea lion\n1,2.png,cat\n2,007.png,émeu",
    "boxes": "10.png\tsea lion\t0\t1\n2.png\tcat\t3\t4\n007.png\témeu\t5\t6",
}


@pytest.mark.parametrize("table", TABLES)
def test_a_table_however_it_was_saved(src, table):
    _put(src, "train/10.png", "train/2.png", "train/007.png")
    w.save(src / "labels.csv", TABLES[table].encode())
    assert _stored(src) == {"train": [(0, "sea lion"), (1, "cat"), (2, "émeu")]}


def test_one_class_typed_in_two_ways_and_labels_left_blank(src):
    _put(src, "train/1.png", "train/2.png", "train/3.png", "test/1.png")
    w.save(src / "train.csv", "1,\u00e9mu\n2,e\u0301mu\n3,\u00c9MU".encode())
    w.save(src / "test.csv", b"id,label\n1,")
    with pytest.raises(jaxdata.DataError, match="'ÉMU' and 'ému', which may be one class"):
        _stored(src)
    stored = _stored(src, class_names=["ému", "ÉMU"])
    assert stored == {"train": [(0, "ému"), (1, "ému"), (2, "ÉMU")], "test": [(3, None)]}


def test_each_split_takes_its_own_table_and_a_sample_submission_is_none(src):
    _put(src, "train/1.png", "train/2.png", "val/images/1.png", "test/1.png")
    w.save(src / "trainLabels.csv", b"id,label\n1,dog\n2,cat")
    w.save(src / "val/val_annotations.txt", b"1.png\tdog\t0\t0")
    w.save(src / "sampleSubmission.csv", b"id,label\n1,cat")
    stored = _stored(src)
    assert stored == {"train": [(0, "dog"), (1, "cat")], "test": [(3, None)], "val": [(2, "dog")]}


def test_tables_may_split_one_folder_and_number_the_classes(src):
    _put(src, "images/a.png", "images/b.png", "images/c.png")
    w.save(src / "train.csv", b"name,size,kind\nb,9,11\na,9,3")
    w.save(src / "test.csv", b"name,size,kind\nc,9,1")
    with pytest.raises(jaxdata.DataError, match="label_column"):
        jaxdata.create("mine", source=src)
    stored = _stored(src, label_column=-1, label_base=1)
    assert stored == {"train": [(1, "10"), (0, "2")], "test": [(2, "0")]}


def test_hugging_faces_metadata(src):
    _put(src, "train/a.png", "train/b.png", "test/a.png")
    w.save(src / "train/metadata.csv", b'file_name,text,label\nb.png,"x, y; z",1\na.png,,0')
    w.save(src / "test/metadata.csv", b"file_name,text\na.png,a cat")
    assert _stored(src) == {"train": [(1, "1"), (0, "0")], "test": [(2, None)]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (b"1.png,cat\n2.png,dog\n3.png,emu", "lists '3.png', and there is no such image"),
        (b"3.png,emu\n1.png,cat\n2.png,dog", "lists '3.png', and there is no such image"),
        (b"1.png,cat\n2.png,", "gives '2.png' no label"),
        (b"1.png,cat\n2.png,dog\n1.png,dog", "two labels"),
        (b"1.png,10\n2.png,NA", "row of '2.png' .* has the label 'NA'"),
        (b"id,image_id,label\n1,2,a\n2,1,b", "each could name the images"),
    ],
)
def test_a_table_that_does_not_fit_says_how(src, table, message):
    w.save(_put(src, "train/1.png", "train/2.png") / "labels.csv", table)
    with pytest.raises(jaxdata.DataError, match=message):
        jaxdata.create("mine", source=src)


def test_images_that_a_table_omits_are_named_and_a_log_is_no_table(src):
    _put(src, "train/1.png", "train/2.png")
    w.save(src / "train_log.csv", b"epoch,errors\n1,7\n2,3")
    w.save(src / "labels.csv", b"2,cat")
    with pytest.raises(jaxdata.DataError, match=r"train.1\.png has no row in \S+labels.csv"):
        _stored(src)
    assert _stored(src, ignore="1.png") == {"train": [(1, "cat")]}


def _saved(picture, format="PNG", **options):
    picture.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


TURNS = {2: np.fliplr, 3: lambda a: np.rot90(a, 2), 6: lambda a: np.rot90(a, -1), 8: np.rot90}


@pytest.mark.parametrize("orientation", TURNS)
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_photograph_is_stored_upright(src, orientation, format):
    exif, pixels = Image.Exif(), w.rows(1, (8, 16, 3), 1)[0][0]
    exif[0x0112] = orientation
    path = w.save(src / f"a.{format}", _saved(Image.fromarray(pixels), format, exif=exif))
    upright = TURNS[orientation](np.asarray(Image.open(path)))
    assert np.array_equal(jaxdata.create("mine", source=src)[0]["image"], upright)


@pytest.mark.parametrize(("ink", "mode"), [(0, "RGBA"), (0, "LA"), (255, "RGBA")])
def test_strokes_on_transparency_are_not_erased(src, ink, mode):
    alpha = np.array([[0, 255, 51]], "u1")
    picture = Image.fromarray(np.dstack([np.full((1, 3, 3), ink, "u1"), alpha])).convert(mode)
    w.save(src / "a.png", _saved(picture))
    with says(r"Laid on (white|black).*a\.png"):
        image = jaxdata.create("mine", source=src)[0]["image"]
    assert image[0, :, 0].tolist() == ([0, 255, 51] if ink else [255, 0, 204])


def test_every_broken_image_is_named_at_once_or_skipped(src, store):
    broken = "train/cat/0.png", "train/dog/1.png", "test/dog/0.png"
    _put(src, "train/cat/1.png", "train/dog/0.png", "test/cat/0.png")
    for path, data in zip(
        broken, (b"", w.png(np.ones((2, 3, 1), "u1"))[:45], b"<html>"), strict=True
    ):
        w.save(src / path, data)
    named = "(?s)3 of the images.*" + ".*".join(broken)
    with pytest.raises(jaxdata.DataError, match=f"{named}.*skip_broken=True"):
        jaxdata.create("mine", source=src)
    assert not list(store.iterdir())
    with says("Skipped 3 of the images.*" + ".*".join(broken)):
        stored = _stored(src, skip_broken=True)
    assert stored == {"train": [(0, "cat"), (1, "dog")], "test": [(2, "cat")]}


def test_split_names_a_lone_split_or_selects_among_several(src):
    _put(src, "train/cat/a.png", "train/dog/a.png", "test/dog/a.png")
    assert _stored(src, split="test") == {"test": [(2, "dog")]}
    assert _stored(src / "train", split="Pool", overwrite=True, drop_splits=True) == {
        "Pool": [(0, "cat"), (1, "dog")]
    }
    with pytest.raises(jaxdata.DataError, match="split='pool' is none of them"):
        jaxdata.create("other", source=src, split="pool")


@pytest.mark.parametrize(
    "table", [",id,label\n0,1,a\n1,0,b", "nr,class,label\n1,x,a\n0,x,b", "label,sample\na,1\nb,0"]
)
def test_row_numbers_are_not_ids_and_label_beats_class(src, table):
    w.save(_put(src, "0.png", "1.png") / "data.csv", table.encode())
    assert _stored(src) == {"train": [(1, "a"), (0, "b")]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("checksums.txt", "9e107d  1.png\nd41d8c  2.png"),
        ("metadata.csv", "file_name,caption\n1.png,a cat\n2.png,a dog"),
        ("classes.txt", "cat\ndog\nemu"),
    ],
)
def test_other_files_about_the_images_are_not_their_labels(src, name, text):
    w.save(_put(src, "train/1.png", "train/2.png") / name, text.encode())
    assert _stored(src) == {"train": [(0, None), (1, None)]}


@pytest.mark.parametrize("table", ["id,label\n1,-1", "id\n1", "id,width\n1,8\n1,8"])
def test_a_test_table_without_labels(src, table):
    _put(src, "train/1.png", "train/2.png", "test/1.png")
    w.save(src / "train.csv", b"id,label\n1,cat\n2,dog"), w.save(src / "test.csv", table.encode())
    chosen = {} if "width" in table else {"label_column": "label"}
    assert _stored(src, **chosen) == {"train": [(0, "cat"), (1, "dog")], "test": [(2, None)]}


def test_a_tables_numbers_meet_folders_by_value_or_not_at_all(src):
    for source, classes in ((src / "a", ("00000", "00002")), (src / "b", ("cat", "dog"))):
        _put(source, *(f"train/{each}/1.png" for each in classes), "test/1.png")
        w.save(source / "test.csv", b"Filename;ClassId\n1.png;2")
    assert _stored(src / "a") == {"train": [(0, "0"), (1, "2")], "test": [(2, "2")]}
    with pytest.raises(jaxdata.DataError, match=r"numbers for labels.*cat, dog"):
        jaxdata.create("other", source=src / "b")


def test_a_column_may_give_the_split(src):
    _put(src, "a.png", "b.png", "c.png")
    w.save(src / "all.csv", b"file,breed,split\na,pug,train\nb,pug,test\nc,chow,Train")
    assert _stored(src) == {"train": [(0, "pug"), (2, "chow")], "test": [(1, "pug")]}


def test_a_label_column_that_nothing_has_is_an_error(src):
    with pytest.raises(jaxdata.DataError, match="no table lists these images"):
        jaxdata.create("mine", source=_put(src, "cat/1.png", "dog/1.png"), label_column="kind")

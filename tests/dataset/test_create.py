import numpy as np
import pytest
from helpers import files_in, joined, says, snapshot

import jaxdata

IMAGE = np.arange(24, dtype="u1").reshape(4, 2, 3)


def _create(**fields):
    return jaxdata.create("mine", {"train": {"image": IMAGE} | fields})


def test_fields_are_narrowed_and_reach_the_batch_untouched():
    fields = {
        "id": np.array([-(2**31), 0, 5, 2**31 - 1]),
        "big": np.full(4, 2**32 - 1, "u8"),
        "real": np.array([0.5, np.nan, -np.inf, 1e30]),
        "half": np.ones((4, 3), ">f2"),
        "tiny": np.full(4, -3, "i1"),
    }
    data = _create(**fields)
    assert (data.image_shape, data.num_classes, data.labels) == ((2, 3, 1), None, None)
    for residency in ("device", "host", "store"):
        batch = joined(jaxdata.load("mine", batch_size=8, shuffle=False, residency=residency))
        assert "label" not in batch
        for (name, values), dtype in zip(
            fields.items(), ("i4", "u4", "f4", "f2", "i1"), strict=True
        ):
            np.testing.assert_array_equal(batch[name][:4], values.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"index": range(4)}, ValueError, "reserved"),
        ({"mask": range(4)}, ValueError, "reserved"),
        ({"label": [0, 1]}, ValueError, "as many rows"),
        ({"label": [0, 1, -1, 0]}, jaxdata.DataError, "label -1, which is out of range"),
        ({"image": IMAGE.astype("i4") - 1}, jaxdata.DataError, "image_dtype='float32'"),
        ({"image": [IMAGE[0], IMAGE[1, :1]]}, ValueError, "'image' differ in shape"),
        ({"image": IMAGE[0]}, jaxdata.DataError, r"\[N, H, W\]"),
        ({"image": IMAGE[:0]}, jaxdata.DataError, "no rows"),
    ],
)
def test_wrong_fields(store, fields, error, message):
    with pytest.raises(error, match=message):
        _create(**fields)
    assert not files_in(store)


def test_wrong_arguments():
    rows = {"image": IMAGE, "label": range(4)}
    for error, message, name, arguments in [
        (ValueError, "either splits= or source=", "mine", {}),
        (TypeError, "or map names", "mine", {"splits": "a/folder"}),
        (jaxdata.DataError, "no key", "mine", {"splits": {"train": rows}, "class_names": {0: "a"}}),
        (TypeError, "order", "mine", {"splits": {"train": rows}, "class_names": set("abcd")}),
        (ValueError, "not 'all'", "mine", {"splits": {"all": rows}}),
        (
            ValueError,
            "2 class names",
            "mine",
            {"splits": {"train": rows}, "class_names": ["a", "b"]},
        ),
        (
            jaxdata.DataError,
            "one shape",
            "mine",
            {"splits": {"train": rows, "test": {"image": IMAGE[:, :1]}}},
        ),
        (jaxdata.DataError, "same fields", "mine", {"splits": {"train": [rows, {"image": IMAGE}]}}),
    ]:
        with pytest.raises(error, match=message):
            jaxdata.create(name, **arguments)


def test_train_and_test_are_themselves_in_any_letter_case():
    data = jaxdata.create("mine", {"TEST": {"image": IMAGE[:1]}, "Train": {"image": IMAGE}})
    assert jaxdata.info("mine").splits == {"test": 1, "train": 4} and len(data) == 4
    assert jaxdata.dataset("mine", "TEST").stats.mean == pytest.approx(IMAGE.mean() / 255)
    jaxdata.create("three", {"test": {"image": IMAGE}, "Val": {"image": IMAGE[:2]}})
    assert len(jaxdata.dataset("three", "validation")) == 2
    with pytest.raises(ValueError, match="letter case"):
        jaxdata.create("other", {"a": {"image": IMAGE}, "A": {"image": IMAGE}})


def test_classes_are_counted_over_all_splits():
    jaxdata.create(
        "mine",
        {"b": {"image": IMAGE, "label": [0, 0, 0, 6]}, "a": {"image": IMAGE, "label": [0] * 4}},
    )
    assert jaxdata.dataset("mine", "a").num_classes == jaxdata.info("mine").num_classes == 7
    assert jaxdata.dataset("mine", "b+a").index.tolist() == [4, 5, 6, 7, 0, 1, 2, 3]


def test_another_labels_classes_are_counted_over_the_whole_dataset():
    splits = {"train": [0, 0, 2, -1], "test": [0, 0, 0, 0]}
    train = jaxdata.create("mine", {s: {"image": IMAGE, "group": g} for s, g in splits.items()})
    views = train[:2], jaxdata.dataset("mine", "test"), train.with_fields(group=[0, 1, 2, 2])[:1]
    assert [view.with_label("group").num_classes for view in views] == [3, 3, 3]


def test_the_same_content_again_succeeds_and_other_content_needs_overwrite(store):
    first = _create(label=range(4))
    before = {path: time for path, time in snapshot(store).items() if path.is_file()}
    assert _create(label=np.arange(4, dtype="u1")).fingerprint == first.fingerprint
    jaxdata.create("mine", {"train": first.read()}, overwrite=True)
    for splits, names in (
        ({"train": {"image": IMAGE}}, None),
        ({"train": first.read()}, list("abcd")),
    ):
        with pytest.raises(jaxdata.DataError, match="overwrite=True"):
            jaxdata.create("mine", splits, class_names=names)
    assert before == {path: time for path, time in snapshot(store).items() if path.is_file()}
    with pytest.raises(jaxdata.DataError, match=r"lacks its splits train.*drop_splits=True"):
        jaxdata.create("mine", {"other": {"image": IMAGE}}, overwrite=True)
    jaxdata.create("mine", {"other": {"image": IMAGE}}, overwrite=True, drop_splits=True)
    assert jaxdata.info("mine").splits == {"other": 4}
    assert sorted(path.name for path in (store / "mine").iterdir()) == [
        "created.00000002.json",
        "other",
    ]


def test_a_failed_overwrite_keeps_every_old_split(store):
    def failing():
        yield {"image": IMAGE}
        raise KeyboardInterrupt

    old, files = _create(label=range(4)), files_in(store)
    with pytest.raises(KeyboardInterrupt):
        jaxdata.create("mine", {"train": {"image": IMAGE}, "test": failing()}, overwrite=True)
    assert (jaxdata.dataset("mine").fingerprint, files_in(store)) == (old.fingerprint, files)


def test_blocks_may_reuse_a_buffer_and_read_other_datasets():
    def blocks(buffer):
        for number in range(3):
            buffer[...] = jaxdata.dataset("fashion_sample", "test")[number]["image"]
            yield {"image": buffer}

    data = jaxdata.create("mine", {"train": blocks(np.empty((1, 28, 28, 1), "u1"))})
    assert np.array_equal(
        data.read()["image"], jaxdata.dataset("fashion_sample", "test[:3]").read()["image"]
    )


def test_one_colour_image_is_not_taken_for_narrow_grey_ones():
    with pytest.raises(ValueError, match=r"image\[None\].*image\[\.\.\., None\]"):
        _create(image=np.zeros((8, 8, 3), "u1"))
    assert len(_create(image=np.zeros((8, 8, 3), "u1")[..., None])) == 8


def test_views_are_stored_as_splits_with_their_fields_and_class_names(monkeypatch):
    monkeypatch.setattr("jaxdata._formats.arrays._BLOCK_BYTES", 18)  # Three rows.
    rows = {"image": np.arange(120, dtype="u1").reshape(20, 2, 3), "label": np.arange(20) // 10}
    pets = jaxdata.create("pets", {"train": rows}, class_names=["cat", "dog"])
    with pytest.raises(ValueError, match=r"no split 'test'.*train\[90%:\].*partition"):
        jaxdata.dataset("pets", "test")
    views = pets.with_fields(age=np.arange(20)).partition([0.8, 0.2])
    splits = {"train": views[0][::-1], "test": views[1]}
    jaxdata.create("parts", splits)
    for split, view in splits.items():
        stored = jaxdata.dataset("parts", split)
        assert stored.class_names == ("cat", "dog")
        expected = {"image": rows["image"][..., None], "label": rows["label"], "age": np.arange(20)}
        np.testing.assert_equal(stored.read(), {f: a[view.index] for f, a in expected.items()})
    assert jaxdata.create("fr", splits, class_names=["chat", "dog"]).class_names == ("chat", "dog")
    with pytest.raises(ValueError, match="would mislabel"):
        jaxdata.create("swapped", splits, class_names=["dog", "cat"])
    with pytest.raises(ValueError, match="classes of label differ"):
        jaxdata.create("mixed", {"train": pets, "test": pets.select_classes([1, 0], relabel=True)})


def test_pairs_as_keras_gives_them_need_their_splits_names():
    train, test = (IMAGE[:3], [0, 1, 1]), (IMAGE[3:], np.array([[1]]))
    with pytest.raises(TypeError, match="which is which split"):
        jaxdata.create("mine", (train, test))
    assert jaxdata.create("one", train).labels.tolist() == [0, 1, 1]
    jaxdata.create("mine", {"train": train, "test": test})
    assert jaxdata.info("mine").splits == {"train": 3, "test": 1}
    with pytest.raises(TypeError, match="Call the images 'image'"):
        jaxdata.create("bare", {"train": IMAGE, "test": IMAGE})


@pytest.mark.parametrize("scale", [1, 255])
def test_floats_that_are_eight_bit_pixels_are_converted_on_request(scale):
    data = jaxdata.create("mine", {"image": IMAGE.astype("f4") * 11 / scale}, image_dtype="uint8")
    np.testing.assert_array_equal(data.read()["image"][..., 0], IMAGE * 11, strict=True)


def test_labels_that_count_from_one_are_pointed_out():
    rows = {"image": IMAGE, "label": [1, 2, 2, 1]}
    with pytest.raises(ValueError, match="If the labels count from 1, pass label_base=1"):
        jaxdata.create("mine", rows, class_names=["cat", "dog"])
    with says("No row has the label 0"):
        jaxdata.create("mine", rows)

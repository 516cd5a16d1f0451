"""The store's format, and which copy a call gets."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest
import writers as w
import zarr
from helpers import assert_rows, files_in, says, snapshot

import jaxdata
from jaxdata._store.manifest import FORMAT_VERSION

A, B = w.rows(20, (28, 28, 1), 10), w.rows(21, (28, 28, 1), 10, seed=1)


def test_zarr_python_reads_the_same_arrays(arrays, store, small_shards):
    arrays = arrays | {
        "image": np.where(np.arange(101)[:, None, None, None] < 40, 0, arrays["image"])
    }
    data = jaxdata.create("mine", {"train": arrays})
    manifest = json.loads(next(store.glob("mine/train/*.json")).read_text())
    group = zarr.open_group(store / "mine/train" / manifest["folder"], mode="r")
    for name, array in arrays.items():
        np.testing.assert_array_equal(group[name][:], array, strict=True)
        np.testing.assert_array_equal(data.read()[name], array, strict=True)
    assert len(manifest["fields"]["image"]["shard_digests"]) == 4
    assert manifest["fingerprint"] == data.fingerprint


def test_shards_and_chunks_have_the_designed_sizes(store):
    jaxdata.create("big", {"train": {"image": np.zeros((22_000, 32, 32, 3), "u1")}})
    array = zarr.open_array(next(store.glob("big/train/*/image")), mode="r")
    assert 16 << 10 <= np.prod(array.chunks) <= 32 << 10
    assert 63 << 20 <= np.prod(array.shards) <= 64 << 20


def test_statistics_are_exact_however_the_rows_arrive():
    images = np.full((1000, 3, 2, 3), 255, "u1")  # The largest sums, and a channel with no spread.
    images[..., :2] = w.rows(1000, (3, 2, 2), 1)[0]
    whole = jaxdata.create("whole", {"train": {"image": images}})
    pieces = jaxdata.create(
        "pieces", {"train": ({"image": part} for part in np.array_split(images, 77))}
    )
    assert whole.fingerprint == pieces.fingerprint
    np.testing.assert_equal(vars(whole.stats), vars(pieces.stats))
    np.testing.assert_allclose(whole.stats.mean, (images / 255).mean((0, 1, 2)), rtol=1e-12)
    np.testing.assert_allclose(whole.stats.std, (images / 255).std((0, 1, 2)), rtol=1e-12)
    np.testing.assert_allclose(whole.stats.mean_image, (images / 255).mean(0), rtol=1e-12)


def test_a_source_converts_once_and_reading_writes_nothing(src, store, published_rows):
    published_rows("mnist", train=20)
    w.idx(src, *A)
    jaxdata.dataset("mnist", source=src)
    before = snapshot(store)
    w.save(src / "train_log.csv", b"1,2")
    w.idx(src, *B, "t10k")
    for source in (src, None, list(src.glob("train-*"))):
        assert_rows(jaxdata.dataset("mnist", source=source), *A)
    assert snapshot(store) == before


def test_an_archive_that_was_converted_is_not_opened_again(src, monkeypatch):
    w.idx(src, *A)
    w.archive(src / "x.zip", w.take(src))
    jaxdata.dataset("mnist", source=src)
    monkeypatch.delattr("jaxdata._files.scan.unpack")
    assert_rows(jaxdata.dataset("mnist", source=src), *A)


def test_changed_files_convert_again_and_gone_ones_leave_their_copy(src):
    for rows in (A, B):
        w.idx(src, *rows)
        assert_rows(jaxdata.dataset("mnist", source=src), *rows)
    w.take(src)
    assert_rows(jaxdata.dataset("mnist", source=src), *B)
    src.rmdir()
    assert_rows(jaxdata.dataset("mnist", source=src), *B)
    assert jaxdata.info("mnist", source=src).splits == {"train": 21}
    with pytest.raises(jaxdata.DataError, match="does not exist"):
        jaxdata.dataset("mnist", source=src.with_name("typo"))


def test_copies_that_differ_need_a_source(src, published_rows):
    published_rows("kmnist", train=20)
    for folder, rows in (("a", A), ("same", A), ("longer", B)):
        jaxdata.dataset("kmnist", source=w.idx(src / folder, *rows))
    assert_rows(jaxdata.dataset("kmnist"), *A)
    jaxdata.dataset("kmnist", source=w.idx(src / "b", A[0] // 2, A[1]))
    with pytest.raises(jaxdata.DataError, match=r"several copies.*Pass source="):
        jaxdata.dataset("kmnist")


@pytest.mark.parametrize("download", [True, False])
def test_a_trial_copy_is_never_served_for_the_bare_name(src, download):
    with says("differs from the official split: it has 20 rows, not 60,000"):
        assert not jaxdata.dataset("mnist", source=w.idx(src, *A)).official
    with pytest.raises(jaxdata.DataError, match=r"not that split.*20 rows.*pass that source=\.$"):
        jaxdata.dataset("mnist", download=download)
    assert jaxdata.info("mnist").status["train"] == "not stored"


@pytest.mark.slow
def test_a_copy_with_other_pixels_is_served_only_on_request(src):
    rows = w.rows(10000, (28, 28, 1), 10)
    with says("as many rows, but its images and labels"):
        jaxdata.dataset("mnist", "test", source=w.idx(src, *rows, "t10k"))
    for download in (True, False):  # The tests are offline either way.
        with pytest.raises(jaxdata.DataError, match="To use it, pass that source="):
            jaxdata.dataset("mnist", "test", download=download)
    assert_rows(jaxdata.dataset("mnist", "test", source=src), *rows)


@pytest.mark.parametrize("archive", [None, "mnist.tar"])
def test_a_file_edited_in_place_with_its_size_and_time_kept_converts_again(src, archive):
    for rows in (A, (A[0] // 2, A[1])):
        w.idx(src / "loose" if archive else src, *rows)
        if archive:
            w.archive(src / archive, w.take(src / "loose"))
        for path in src.iterdir():
            os.utime(path, ns=(10**18, 10**18))
        assert_rows(jaxdata.dataset("mnist", source=src), *rows)


def test_statistics_come_from_the_train_split_of_the_same_source(src, published_rows):
    published_rows("mnist", train=20, test=21)
    jaxdata.dataset("mnist", source=w.idx(src / "other", A[0] // 2, A[1]))
    w.idx(src / "own", *A)
    w.idx(src / "own", *B, "t10k")
    stats = jaxdata.dataset("mnist", "test[:3]", source=src / "own").stats
    assert stats.mean == pytest.approx(A[0].mean() / 255)


def test_without_a_train_split_the_modes_that_need_one_name_the_others(src, published_rows):
    published_rows("mnist", train=20)
    w.idx(src, *B, "t10k")
    for mode in ("channel", "pixel_mean"):
        with pytest.raises(jaxdata.DataError, match="'unit', 'symmetric'"):
            jaxdata.load("mnist", "test", source=src, normalize=mode)
    assert len(jaxdata.load("mnist", "test", source=src, normalize="unit")) == 1
    jaxdata.dataset("mnist", source=w.idx(src.with_name("elsewhere"), *A))
    assert jaxdata.dataset("mnist", "test", source=src).stats.mean == pytest.approx(
        A[0].mean() / 255
    )


def test_info_converts_nothing(src, store):
    facts = jaxdata.info("mnist", source=w.idx(src, *A))
    assert (facts.splits, facts.image_shape, facts.num_classes) == ({"train": 20}, (28, 28, 1), 10)
    assert jaxdata.info("imagenet64").splits == {"train": 1281167, "test": 50000}
    assert "LeCun" in facts.citation and "CC BY-SA" in facts.terms
    assert not store.exists()


def test_a_store_can_be_copied_and_moved(src, store, tmp_path, published_rows):
    published_rows("mnist", train=20)
    jaxdata.dataset("mnist", source=w.idx(src, *A))
    jaxdata.create("mine", {"train": {"image": B[0], "label": B[1]}})
    shutil.rmtree(src)
    shutil.copytree(store, tmp_path / "a copy é")
    for path in (tmp_path / "a copy é", store.rename(tmp_path / "moved")):
        assert_rows(jaxdata.dataset("mnist", data_dir=path), *A)
        assert_rows(pickle.loads(pickle.dumps(jaxdata.dataset("mine", data_dir=path))), *B)


def test_the_default_store_is_in_the_cache_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("JAXDATA_DIR")
    jaxdata.dataset("fashion_sample", "test")
    assert os.listdir(tmp_path / "cache/jaxdata") == ["fashion_sample"]


def test_a_newer_format_is_refused_as_such(store):
    jaxdata.dataset("fashion_sample")
    path = next(store.glob("*/train/*.json"))
    path.write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    before = files_in(store)
    with pytest.raises(jaxdata.DataError, match=r"newer jaxdata.*Upgrade"):
        jaxdata.dataset("fashion_sample")
    assert files_in(store) == before

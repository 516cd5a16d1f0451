"""HDF5 files laid out as Galaxy10's, PatchCamelyon's, USPS's and 3D Shapes' are."""

import gzip
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
import writers as w
from helpers import assert_rows

import jaxdata
from jaxdata import DataError

IMAGES, LABELS = w.rows(12, (9, 9, 3), 4)


def _write(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            file.create_dataset(key, data=values, **options)
    return path


def test_galaxy10_names_its_labels_by_an_argument(src):
    arrays = {"images": IMAGES, "ans": LABELS.astype("u1"), "redshift": LABELS / 7}
    _write(src / "Galaxy10_DECals.h5", arrays, compression="gzip")
    with pytest.raises(DataError, match="ans, redshift.*label_column="):
        jaxdata.create("galaxies", source=src)
    assert_rows(jaxdata.create("galaxies", source=src, label_column="ans"), IMAGES, LABELS)


def test_patchcamelyon_has_a_gzipped_file_for_each_array(src):
    splits = {"train": slice(8), "valid": slice(8, 10), "test": slice(10, 12)}
    for split, rows in splits.items():
        for key, values in {"x": IMAGES, "y": LABELS.reshape(-1, 1, 1, 1) % 2}.items():
            path = _write(
                src / f"camelyonpatch_level_2_split_{split}_{key}.h5", {key: values[rows]}
            )
            path.with_suffix(".h5.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()
    jaxdata.create("pcam", source=src)
    for split, rows in splits.items():
        assert_rows(jaxdata.dataset("pcam", split), IMAGES[rows], LABELS[rows] % 2)


def test_usps_has_a_group_of_flat_floats_for_each_split(src):
    digits = jaxdata.dataset("fashion_sample")[:60].read()
    images = digits["image"][:, 6:22, 6:22].astype("f4") / 257
    flat, labels = images.reshape(60, 256), digits["label"]
    arrays = {"train/data": flat[:40], "train/target": labels[:40]}
    _write(src / "usps.h5", arrays | {"test/data": flat[40:], "test/target": labels[40:]})
    assert_rows(jaxdata.create("mine", source=src), images[:40], labels[:40])
    assert_rows(jaxdata.dataset("mine", "test"), images[40:], labels[40:])


def test_3d_shapes_has_a_row_of_factors_and_is_read_in_blocks(src):
    factors = np.random.default_rng(0).random((6000, 6))
    with h5py.File(src / "3dshapes.h5", "w") as file:
        file.create_dataset(
            "all/images", (6000, 64, 64, 3), "u1", chunks=(500, 64, 64, 1), fillvalue=7
        )
        file["all/labels"] = factors
    options = {"source": src / "3dshapes.h5"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jaxdata._store.writer.SHARD_BYTES", 4 << 20)
        tracemalloc.start()
        data = jaxdata.create("shapes", **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 6000 * 64 * 64 * 3 / 2 and (data[5999]["image"] == 7).all()
    np.testing.assert_array_equal(data[:9].read()["target"], factors[:9].astype("f4"))


def test_what_cannot_be_read_says_why(src, tmp_path, monkeypatch):
    path = _write(src / "train.h5", {"scans": IMAGES, "maps": ~IMAGES, "labels": LABELS})
    with pytest.raises(DataError, match="maps, scans.*image_column="):
        jaxdata.create("mine", source=src)
    assert_rows(jaxdata.create("mine", source=src, image_column="scans"), IMAGES, LABELS)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(DataError, match="train.h5 is cut short"):
        jaxdata.create("other", source=src)
    _write(path, {"images": IMAGES}, external=str(tmp_path / "elsewhere"))
    with pytest.raises(DataError, match="keeps its values in other files"):
        jaxdata.create("other", source=src)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(DataError, match="`hdf5` extra"):
        jaxdata.create("other", source=src)


@pytest.mark.parametrize("link", ["soft", "hard"])
def test_labels_behind_a_link(src, link):
    with h5py.File(src / "a.h5", "w") as file:
        file["images"], file["annotations/v2"] = IMAGES, LABELS
        file["labels"] = (
            h5py.SoftLink("/annotations/v2") if link == "soft" else file["annotations/v2"]
        )
        file["annotations/top"] = file  # A cycle.
    assert_rows(jaxdata.create("mine", source=src), IMAGES, LABELS)


def test_a_link_to_another_file_is_named_and_not_followed(src, tmp_path):
    other = _write(tmp_path / "other.h5", {"labels": LABELS})
    _write(src / "a.h5", {"images": IMAGES})
    with h5py.File(src / "a.h5", "a") as file:
        file["labels"] = h5py.ExternalLink(other, "labels")
    with pytest.raises(DataError, match=r"keeps labels in another file, .*other\.h5"):
        jaxdata.create("mine", source=src)


def test_an_enum_keeps_its_names(src):
    codes = {"wren": 0, "owl": 7, "emu": 1, "robin": 2}
    with h5py.File(src / "a.h5", "w") as file:
        file["images"] = IMAGES
        file.create_dataset(
            "bird", data=np.array([0, 1, 2, 7])[LABELS], dtype=h5py.enum_dtype(codes)
        )
    data = jaxdata.create("mine", source=src)
    assert_rows(data, IMAGES, LABELS)
    assert data.class_names == ("wren", "emu", "robin", "owl")


def test_a_missing_filter_is_not_called_damage(src):
    with h5py.File(src / "a.h5", "w") as file:
        images = file.create_dataset(
            "images",
            IMAGES.shape,
            "u1",
            chunks=IMAGES.shape,
            compression=32001,
            allow_unknown_filter=True,
        )
        images.id.write_direct_chunk((0, 0, 0, 0), b"blosc")
    with pytest.raises(DataError, match="filter 32001.*hdf5plugin"):
        jaxdata.create("mine", source=src)

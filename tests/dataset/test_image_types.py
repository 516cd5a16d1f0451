"""Images that are not uint8, from arrays and files to the store. NumPy is the oracle."""

import json

import numpy as np
import pytest
import tifffile
import zarr
from helpers import assert_rows
from PIL import Image

import jaxdata
from jaxdata import DataError

DTYPES = ["float32", "float16", "bfloat16", "uint16"]
LABELS = np.arange(40) % 3


def _images(dtype, shape=(40, 6, 7, 8)):
    values = np.random.default_rng(0).normal(size=shape)
    return (values * 5000 + 30000 if dtype == "uint16" else values * 3 + 1).astype(dtype)


def _create(images, name="mine", **options):
    return jaxdata.create(name, {"train": {"image": images}}, **options)


def _versions(store):
    return {json.loads(path.read_text())["format_version"] for path in store.glob("*/*/*.json")}


@pytest.mark.parametrize("dtype", DTYPES)
def test_they_are_kept_as_they_are_with_numpys_statistics(dtype, store, src, small_shards):
    images = _images(dtype)
    data = jaxdata.create("a", {"train": {"image": images, "label": LABELS}}, channels="last")
    assert_rows(jaxdata.dataset("a"), images, LABELS)
    assert data.image_dtype == dtype and _versions(store) == {2}
    x = images.astype(float) / (65535 if dtype == "uint16" else 1)
    for got, wanted in zip(
        vars(data.stats).values(), (x.mean((0, 1, 2)), x.std((0, 1, 2)), x.mean(0)), strict=True
    ):
        np.testing.assert_allclose(got, wanted, rtol=1e-11)

    blocks = ({"image": images[n : n + 7], "label": LABELS[n : n + 7]} for n in range(0, 40, 7))
    np.savez(src / "train.npz", x=images.transpose(0, 3, 1, 2), y=LABELS)
    in_blocks = jaxdata.create("b", {"train": blocks}, channels="last")
    for other in (in_blocks, jaxdata.create("c", source=src, channels="first")):
        assert other.fingerprint == data.fingerprint
        assert other.stats.std.tobytes() == data.stats.std.tobytes()
        assert other.stats.mean_image.tobytes() == data.stats.mean_image.tobytes()
    if dtype != "bfloat16":
        np.testing.assert_array_equal(zarr.open(next(store.glob("a/train/*/image")))[:], images)


def test_a_large_mean_does_not_swamp_a_small_spread():
    images = (1e6 + np.random.default_rng(0).integers(0, 2, (50, 4, 4, 1)) / 8).astype("f4")
    np.testing.assert_allclose(_create(images).stats.std, images.astype(float).std(), rtol=1e-9)


def test_eight_bit_pixels_stay_uint8_and_version_1(store, src):
    levels = np.random.default_rng(0).integers(0, 256, (9, 5, 6, 3), np.uint8)
    np.save(src / "train.npy", levels.astype("f4"))
    exact = {"image_dtype": "uint8"}
    for data in (_create(levels / 255, **exact), jaxdata.create("file", source=src, **exact)):
        np.testing.assert_array_equal(data.read()["image"], levels, strict=True)
    assert _versions(store) == {1}
    assert _create(levels / 255, "kept").image_dtype == np.float32
    np.save(src / "train.npy", levels.astype("f4") * 1e-15)
    with pytest.raises(DataError, match="image_dtype='float32'"):
        jaxdata.create("faint", source=src, **exact)
    assert jaxdata.create("faint", source=src).image_dtype == np.float32


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_value_that_is_not_finite_is_refused_by_its_row(value, store):
    images = _images("float64", (40, 5, 5, 2))
    images[33, 1, 2, 0] = value
    blocks = ({"image": images[n : n + 10]} for n in range(0, 40, 10))
    with pytest.raises(DataError, match=r"Row 33 of the train split .* at \(1, 2, 0\)"):
        jaxdata.create("mine", {"train": blocks})
    with pytest.raises(DataError, match="Row 33"):
        jaxdata.from_arrays(images)
    assert not list(store.glob("mine/*"))


def test_other_types_name_the_argument_that_stores_them(src):
    hounsfield = np.arange(-1000, 1000, 10, np.int16).reshape(8, 5, 5)
    np.save(src / "train.npy", hounsfield)
    with pytest.raises(DataError, match="image_dtype='float32'"):
        jaxdata.create("scans", source=src)
    stored = jaxdata.create("scans", source=src, image_dtype="float32").read()["image"]
    np.testing.assert_array_equal(stored[..., 0], hounsfield.astype("f4"), strict=True)
    with pytest.raises(DataError, match="values that uint16 cannot"):
        _create(hounsfield, image_dtype="uint16")


WRITERS = {
    "13 bands": ("uint16", 13, lambda path, a: tifffile.imwrite(path, a, planarconfig="contig")),
    "planes": (
        "uint16",
        5,
        lambda path, a: tifffile.imwrite(
            path,
            a.transpose(2, 0, 1),
            planarconfig="separate",
            photometric="minisblack",
            compression="zlib",
        ),
    ),
    "16-bit RGB": ("uint16", 3, lambda path, a: tifffile.imwrite(path, a, byteorder=">")),
    "infrared": (
        "uint8",
        4,
        lambda path, a: tifffile.imwrite(path, a, photometric="rgb", extrasamples=[0]),
    ),
    "floats": ("float32", 1, lambda path, a: tifffile.imwrite(path, a[..., 0], bigtiff=True)),
    "LZW": (
        "uint16",
        1,
        lambda path, a: Image.fromarray(a[..., 0]).save(path, compression="tiff_lzw"),
    ),
    "PNG": ("uint16", 1, lambda path, a: Image.fromarray(a[..., 0]).save(path.with_suffix(".png"))),
    "npy": ("float32", 4, lambda path, a: np.save(path.with_suffix(".npy"), a)),
}


@pytest.mark.parametrize(  # LZW needs imagecodecs, which the quick tests go without.
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind == "LZW")) for kind in WRITERS]
)
def test_image_files_keep_their_bands_and_bits(kind, src):
    dtype, bands, write = WRITERS[kind]
    images = _images("uint16" if dtype == "uint8" else dtype, (4, 6, 7, bands)).astype(dtype)
    for number, image in enumerate(images):
        (src / "ab"[number // 2]).mkdir(exist_ok=True)
        write(src / "ab"[number // 2] / f"{number}.tif", image)
    assert jaxdata.info("mine", source=src).image_shape == (6, 7, bands)
    assert_rows(jaxdata.create("mine", source=src), images, [0, 0, 1, 1])


def test_a_broken_or_unlike_tiff_is_named(src):
    images = _images("uint16", (3, 6, 7, 5))
    for number, image in enumerate(images):
        tifffile.imwrite(src / f"{number}.tif", image, planarconfig="contig")
    (src / "0.tif").write_bytes((src / "0.tif").read_bytes()[:400])
    with pytest.raises(DataError, match="0.tif is cut short"):
        jaxdata.create("mine", source=src)
    kept = jaxdata.create("mine", source=src, skip_broken=True).read()["image"]
    np.testing.assert_array_equal(kept, images[1:])
    Image.new("RGB", (7, 6)).save(src / "3.tif")
    with pytest.raises(DataError, match=r"3.tif holds uint8 of shape \(6, 7, 3\)"):
        jaxdata.create("other", source=src, skip_broken=True)

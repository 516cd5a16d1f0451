"""TIFFs and 16-bit colour files keep every value. The files are written by other libraries."""

import numpy as np
import pytest
import tifffile
import writers as w

import jaxdata
from jaxdata import DataError

RNG = np.random.default_rng(0)
DEEP = RNG.integers(0, 2**16, (8, 8, 3), np.uint16)
BANDS = RNG.integers(0, 10_000, (13, 8, 9), np.uint16)
RGBN = RNG.integers(1, 255, (8, 8, 4), np.uint8)


def _image(src, **arguments):
    return jaxdata.create("mine", source=src, overwrite=True, **arguments)[0]["image"]


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(
    ("dtype", "value"), [("f4", 300.5), ("u2", 300), ("i1", -5), ("i2", -300), ("u4", 2**31)]
)
def test_one_band_of_any_type_compressed(src, byteorder, dtype, value):
    band = np.full((8, 8), value, dtype)
    tifffile.imwrite(src / "a.tif", band, byteorder=byteorder, compression="zlib")
    np.testing.assert_array_equal(_image(src, image_dtype="float32")[..., 0], band)


def test_big_endian_bands_are_scaled_rightly(src):
    tifffile.imwrite(src / "a.tif", DEEP[..., 0], byteorder=">", compression="zlib")
    np.testing.assert_array_equal(_image(src, size=8)[..., 1], DEEP[..., 0] >> 8)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_pages_that_are_channels(src, kind):
    tifffile.imwrite(src / "a.tif", BANDS, metadata={"axes": "CYX"}, **{kind: True})
    np.testing.assert_array_equal(_image(src), np.moveaxis(BANDS, 0, -1), strict=True)
    tifffile.imwrite(src / "a.tif", BANDS, metadata={"axes": "TYX"}, **{kind: True})
    with pytest.raises(DataError, match="several pages or frames"):
        _image(src)


@pytest.mark.parametrize("channels", ["first", "last"])
@pytest.mark.parametrize("options", [{}, {"metadata": None}])
def test_pages_of_unknown_meaning_are_asked_about(src, channels, options):
    image = np.moveaxis(BANDS, 0, -1)
    tifffile.imwrite(src / "a.tif", BANDS if channels == "first" else image, **options)
    with pytest.raises(DataError, match="channels='first'"):
        _image(src, skip_broken=True)
    np.testing.assert_array_equal(_image(src, channels=channels), image)


@pytest.mark.parametrize("image", [DEEP, RGBN[..., :3]], ids=["16 bits", "8 bits"])
def test_overviews_are_skipped(src, image):
    with tifffile.TiffWriter(src / "a.tif") as file:
        file.write(image, metadata=None)
        file.write(image[::2, ::2], subfiletype=1, metadata=None)
    np.testing.assert_array_equal(_image(src), image, strict=True)


def test_a_fourth_band_tagged_alpha_may_be_infrared(src):
    tifffile.imwrite(src / "a.tif", RGBN)
    with pytest.raises(DataError, match="infrared.*channels='last'.*background="):
        _image(src)
    np.testing.assert_array_equal(_image(src, channels="last"), RGBN)
    on_black = np.rint(RGBN[..., :3] * (RGBN[..., 3:] / 255))
    np.testing.assert_array_equal(_image(src, background="black"), on_black)
    tifffile.imwrite(src / "a.tif", np.dstack([RGBN[..., :3], np.full((8, 8), 255, "u1")]))
    np.testing.assert_array_equal(_image(src), RGBN[..., :3])


@pytest.mark.parametrize("mark", ["-9999", "nan", "-3.4028234663852886e+38"])
def test_missing_pixels_are_asked_about(src, mark):
    heights = RNG.random((8, 8), "f4")
    tag = [(42113, "s", 0, mark, True)]
    tifffile.imwrite(src / "a.tif", heights, extratags=tag)
    np.testing.assert_array_equal(_image(src)[..., 0], heights)
    tifffile.imwrite(
        src / "b.tif", np.where(heights < 0.5, np.float32(mark), heights), extratags=tag
    )
    with pytest.raises(DataError, match=r"b\.tif marks missing pixels.*nodata=0"):
        _image(src, skip_broken=True)
    stored = jaxdata.create("other", source=src, nodata=0.25)[1]["image"][..., 0]
    np.testing.assert_array_equal(stored, np.where(heights < 0.5, np.float32(0.25), heights))


@pytest.mark.slow  # It needs imagecodecs.
@pytest.mark.parametrize("suffix", ["png", "ppm", "jp2", "tif"])
@pytest.mark.parametrize("bands", [1, 3])
def test_sixteen_bits_keep_their_low_ones(src, suffix, bands):
    import imagecodecs

    values = np.ascontiguousarray(DEEP[..., :bands])
    encode = {
        "png": imagecodecs.png_encode,
        "ppm": lambda a: (
            b"P%d\n# A note\n8 8\n65535\n" % (5 + (bands > 1)) + a.astype(">u2").tobytes()
        ),
        "jp2": lambda a: imagecodecs.jpeg2k_encode(a, codecformat="jp2", reversible=True),
        "tif": lambda a: imagecodecs.tiff_encode(a, compression="lzw"),
    }[suffix]
    w.save(src / f"a.{suffix}", encode(values.squeeze()))
    np.testing.assert_array_equal(_image(src), values, strict=True)
    np.testing.assert_array_equal(_image(src, image_dtype="uint16"), values, strict=True)
    np.testing.assert_array_equal(_image(src, size=8), np.broadcast_to(values >> 8, (8, 8, 3)))

"""`jaxdata.ops` against Pillow, on real images and on flat, two-level and non-square ones."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from pillow_ops import pillow

import jaxdata
from jaxdata import ops

pytestmark = pytest.mark.optimized

FACTORS = 0, 0.05, 0.5, 1, 1.27, 1.99, 9, -1
# Each operation's amounts, and by how many levels it may differ.
TONES = {
    **dict.fromkeys(("invert", "autocontrast", "equalize", "grayscale"), (None, 0)),
    "posterize": (range(1, 9), 0),
    "solarize": ((0, 1, 100, 127.5, 178.5, 255, 256), 0),
    **dict.fromkeys(("brightness", "color", "contrast", "sharpness"), (FACTORS, 1)),
    "hue": ((-0.5, -0.21, -0.003, 0, 0.1, 0.37, 0.5), 1),
    "blur": ((0, 0.1, 0.7, 1.5, 2, 6, 60), 1),
}
MAPS = {
    **dict.fromkeys(("shear_x", "shear_y"), (0, 0.09, -0.31, 0.99)),
    **dict.fromkeys(("translate_x", "translate_y"), (0, 3, -5, 1.3, 1e6)),
    "rotate": (0, 9, -31, 135.5, 180, 400),
}


def _generated(shape):
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 256, (12, *shape), np.uint8)
    two_levels = np.where(rng.random(noise.shape) < 0.3, noise[:, :1, :1], noise[:, -1:, -1:])
    flat = np.broadcast_to(noise[:, :1, :1], noise.shape)
    extremes = (noise[:3] > [[[[-1]]], [[[127]]], [[[255]]]]) * np.uint8(255)
    return np.concatenate([noise, noise // 3 + 40, two_levels, flat, extremes])


@pytest.fixture(
    scope="module",
    params=[
        "generated",
        pytest.param("fashion", marks=pytest.mark.slow),
        pytest.param("cifar10", marks=pytest.mark.slow),
    ],
)
def images(request, tmp_path_factory):
    store = tmp_path_factory.mktemp("ops")
    if request.param == "fashion":
        grey = jaxdata.dataset("fashion_sample", data_dir=store)[:60].read()["image"]
        return np.concatenate([grey, _generated((28, 28, 1))])
    if request.param == "cifar10":
        source = request.getfixturevalue("real")
        return jaxdata.dataset("cifar10", "test[:200]", source=source, data_dir=store).read()[
            "image"
        ]
    return _generated((19, 30, 3))


def _differences(name, images, amounts, *options):
    """Each image has its own amount, which is traced."""
    amounts = [] if amounts is None else [np.resize(np.float32(amounts), len(images))]
    got = jax.jit(lambda *given: getattr(ops, name)(*given, *options))(images, *amounts)
    wanted = [
        pillow(name, image, *map(float, amount), *options)
        for image, *amount in zip(images, *amounts, strict=True)
    ]
    assert (got.dtype, got.shape) == (np.uint8, np.shape(wanted))
    return abs(np.asarray(got, int) - wanted)


@pytest.mark.slow(versions=True)
@pytest.mark.parametrize("name", TONES)
def test_tones(images, name):
    amounts, levels = TONES[name]
    assert _differences(name, images, amounts).max() <= levels


@pytest.mark.slow(versions=True)
@pytest.mark.parametrize("name", MAPS)
def test_nearest_geometry(images, name):
    assert (_differences(name, images, MAPS[name], "nearest", 77) == 0).mean((1, 2, 3)).min() > 0.99


@pytest.mark.slow(versions=True)
@pytest.mark.parametrize(("method", "levels"), [("bilinear", 1), ("bicubic", 2)])
def test_smooth_geometry(images, method, levels):
    fill = (5, 6, 7)[: images.shape[-1]]
    # A pixel that lies on the input's very edge may be taken for one outside it.
    assert (_differences("rotate", images, MAPS["rotate"], method, fill) <= levels).mean() > 0.999


@pytest.mark.slow(versions=True)
@pytest.mark.parametrize(("method", "levels"), [("nearest", 0), ("bilinear", 1), ("bicubic", 2)])
def test_resize(images, method, levels):
    for size in ((7, 50), (45, 9)):
        assert _differences("resize", images, None, size, method).max() <= levels


@pytest.mark.slow
def test_autocontrast_of_every_range():
    low, high = np.triu_indices(256)
    ramps = np.clip(np.arange(256), low[:, None], high[:, None]).astype("u1")
    assert not _differences("autocontrast", ramps.reshape(-1, 1, 256, 1), None).any()


@pytest.mark.slow
def test_the_hue_of_every_colour():
    colours = np.arange(1 << 24, dtype="<u4").view("u1").reshape(1, 4096, 4096, 4)[..., :3]
    assert _differences("hue", colours, [0.1]).max() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 5, 1)], ids=str)
def test_tiny_images(shape):
    for name in ("sharpness", "blur", "equalize", "contrast"):
        amounts, levels = TONES[name]
        assert _differences(name, _generated(shape), amounts).max() <= levels


def test_amounts_broadcast_over_later_leading_axes():
    images = _generated((2, 3, 1))[:6].reshape(2, 3, 2, 3, 1)
    assert np.array_equal(ops.solarize(images, [0, 256]), [~images[0], images[1]])
    assert np.array_equal(ops.solarize(images[0, 0], 0), ~images[0, 0])


@pytest.mark.slow(versions=True)
def test_a_batch_on_explicit_axes_stays_there():
    images, mesh = _generated((4, 5, 3))[:8], jax.make_mesh((2,), ("data",), (AxisType.Explicit,))
    placed = jax.device_put(images, jax.NamedSharding(mesh, jax.P("data")))
    wanted = np.asarray(ops.equalize(images))
    with jax.set_mesh(mesh):
        inside = jax.jit(ops.equalize)(placed)
    for result in (inside, ops.equalize(placed)):
        assert np.array_equal(result, wanted) and result.sharding.spec[0] == "data"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.invert(x / 255), "must be uint8"),
        (lambda x: ops.invert(x[..., 0]), "Grey has C = 1"),
        (lambda x: ops.color(x[..., :2], 1), "grey or RGB"),
        (lambda x: ops.color(x, [1, 2]), "one for each image"),
        (lambda x: ops.rotate(x, np.nan), "finite"),
        (lambda x: ops.hue(x, 30), "from -0.5 to 0.5"),
        (lambda x: ops.rotate(x, 9, fill=(1, 2)), "fill has 2 values"),
        (lambda x: ops.resize(x, 8, "bilinaer"), "Did you mean 'bilinear'"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.zeros((4, 4, 3), np.uint8))

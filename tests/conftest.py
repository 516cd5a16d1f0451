"""Eight CPU devices, a store of its own for each test, and no way out to the network."""

import dataclasses
import gc
import importlib
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from buckets import gcs, s3  # noqa: F401
from hypothesis import HealthCheck, settings

import jaxdata
from jaxdata._catalog import CATALOG

os.environ["JAX_PLATFORMS"] = os.environ.get("JAX_PLATFORMS") or "cpu"  # For child processes.
os.environ["KERAS_BACKEND"] = "jax"
jax.config.update("jax_platforms", os.environ["JAX_PLATFORMS"])
jax.config.update("jax_num_cpu_devices", 8)
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # Tracing makes many objects, and JAX's caches make each collection long.


@pytest.fixture(scope="session", autouse=True)
def _eight_devices():
    assert len(jax.devices("cpu")) == 8


@pytest.fixture(scope="module", autouse=True)
def _optimizing(request):
    """XLA compiles sooner without its optimizations."""
    is_optimized = request.node.get_closest_marker("optimized") is not None
    jax.config.update("jax_disable_most_optimizations", not is_optimized)


@pytest.fixture(autouse=True)
def _torchvision_first(request):
    """Importing it after TensorFlow crashes Python, with or without jaxdata."""
    if request.node.get_closest_marker("partners"):
        importlib.import_module("torchvision")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """The default `data_dir`."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "JAXDATA_MIRROR")) or name.lower().endswith(
            "_proxy"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("JAXDATA_DIR", str(tmp_path / "store"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("JAXDATA_OFFLINE", "1")
    return tmp_path / "store"


@pytest.fixture
def src(tmp_path):
    """An empty folder for source files."""
    (tmp_path / "src").mkdir()
    return tmp_path / "src"


@pytest.fixture
def own_catalog():
    """Undoes what the test registers."""
    before = dict(CATALOG)
    yield
    CATALOG.clear()
    CATALOG.update(before)


@pytest.fixture
def published_rows(own_catalog):
    """Has the catalog take a few generated rows for a dataset's published splits."""

    def publish(name, **rows):
        spec = CATALOG[name]
        splits = {split: jaxdata.SplitSpec(count) for split, count in rows.items()}
        CATALOG[name] = dataclasses.replace(spec, splits=spec.splits | splits)

    return publish


def _outside(variable, what):
    if not os.environ.get(variable):
        strict = os.environ.get("JAXDATA_REQUIRE_DATA")
        (pytest.fail if strict else pytest.skip)(
            f"{what} are not part of the project; set {variable}"
        )
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def samples():
    return _outside("JAXDATA_SAMPLES", "Other people's sample files")


@pytest.fixture(scope="session")
def more_samples():
    return _outside("JAXDATA_MORE_SAMPLES", "Other people's sample folders")


@pytest.fixture(scope="session")
def real():
    return _outside("JAXDATA_REAL_DATA", "The full MNIST, Fashion-MNIST and CIFAR-10")


@pytest.fixture(scope="session")
def arrays():
    """101 rows, a prime number, in 5 classes, with a field of each width. Images are not square."""
    rng = np.random.default_rng(0)
    return {
        "image": rng.integers(0, 256, (101, 6, 7, 3), np.uint8),
        "label": rng.integers(0, 5, 101, np.int32),
        "weight": rng.random(101, np.float32),
        "box": rng.integers(-999, 999, (101, 2, 3), np.int16),
        "flag": rng.random(101) < 0.5,
    }


@pytest.fixture(scope="session")
def toy_dir(arrays, tmp_path_factory):
    path = tmp_path_factory.mktemp("toy")
    test = {name: array[:30][::-1] for name, array in arrays.items()}
    jaxdata.create("toy", {"train": arrays, "test": test}, class_names=list("abcde"), data_dir=path)
    return path


@pytest.fixture(scope="session")
def toy(toy_dir):
    return jaxdata.dataset("toy", data_dir=toy_dir)


@pytest.fixture
def small_shards(monkeypatch):
    """Makes a few hundred small rows span several shards and chunks."""
    monkeypatch.setattr("jaxdata._store.writer.SHARD_BYTES", 4096)
    monkeypatch.setattr("jaxdata._store.writer.CHUNK_BYTES", 512)

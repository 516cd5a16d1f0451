"""What DP-SGD's accounting assumes of `Poisson`."""

import jax
import numpy as np
import pytest

import jaxdata
from jaxdata import Poisson

PRIVATE = {"sampler": Poisson(0.1), "seed": 5, "normalize": "symmetric"}


@pytest.mark.parametrize("argument", ["seed", "normalize"])
def test_nothing_that_would_leak_is_left_to_a_default(toy, argument):
    others = {name: value for name, value in PRIVATE.items() if name != argument}
    with pytest.raises(ValueError, match=f"Poisson needs {argument}="):
        jaxdata.load(toy, **others)


@pytest.mark.parametrize("residency", ["device", "sharded", "host", "store"])
def test_filler_holds_nothing_of_any_row(toy, arrays, residency):
    loader = jaxdata.load(toy, **PRIVATE, residency=residency)
    batches = [loader.batch(3)]
    if residency == "device":
        batches.append(jax.jit(lambda data: data.batch(3))(loader.on_device()))
    for batch in jax.device_get(batches):
        mask = batch["mask"]
        assert 0 < mask.sum() < len(mask)
        assert not any(values[~mask].any() for values in batch.values())
        np.testing.assert_array_equal(batch["box"][mask], arrays["box"][batch["index"][mask]])


@pytest.mark.parametrize("mixing", [jaxdata.Mixup(1), jaxdata.Maybe(0.5, jaxdata.CutMix(1))])
def test_mixing_is_refused(toy, mixing):
    with pytest.raises(ValueError, match="privacy accounting"):
        jaxdata.load(toy, **PRIVATE, transform=[mixing])
    with pytest.raises(ValueError, match="privacy accounting"):
        jaxdata.load(toy, **PRIVATE).on_device().batch(0, transform=[mixing])

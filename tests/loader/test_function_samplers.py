"""A sampler that is a function of the epoch may fail, and may be asked for many epochs."""

import time

import numpy as np
import pytest
from helpers import assert_same

import jaxdata
from jaxdata._sampling.epochs import _Starts


def test_a_refused_state_leaves_the_loader_as_it_was(toy):
    shifts = {}

    def sampler(epoch):
        return np.arange(16) + shifts.get(epoch, epoch)

    old = jaxdata.load(toy, batch_size=8, sampler=sampler).stream()
    for _ in range(7):
        next(old)
    shifts[3] = 50
    loader = jaxdata.load(toy, batch_size=8, sampler=sampler)
    steps = loader.stream()
    wanted = loader.batch(1)
    next(steps)
    with pytest.raises(ValueError, match="other rows than it did before"):
        steps.set_state(old.get_state())
    assert_same(next(steps), wanted)
    assert loader.batch(6)["index"][0] == 50


def test_a_sampler_that_runs_out_raises(toy):
    epochs = iter([np.arange(8)] * 2)
    loader = jaxdata.load(toy, batch_size=8, sampler=lambda epoch: next(epochs))
    with pytest.raises(RuntimeError, match=r"sampler\(2\) raised StopIteration"):
        list(loader.stream())


def test_finding_an_epoch_does_not_search_all_the_earlier_ones():
    def seconds(epochs):
        starts = _Starts({epoch: 3 * epoch for epoch in range(epochs)})
        assert starts.last_begun_at(3 * epochs - 2) == starts.last_up_to(epochs) == epochs - 1
        began = time.process_time()
        for _ in range(2000):
            starts.last_begun_at(3 * epochs - 2)
        return time.process_time() - began

    assert seconds(100_000) < 20 * seconds(100) + 0.05

"""Two real processes with two devices each, joined by `jax.distributed` on loopback."""

import json
import shutil
import time

import jax
import numpy as np
import pytest
from helpers import ROOT, UNOPTIMIZED, assert_same, finish, free_port, start
from stream import ARGUMENTS, IN_BLOCKS, STEPS

import jaxdata


def _two_hosts(folder, *task):
    """Each one's result, and all that they printed."""
    port, outputs = free_port(), [folder / f"host{me}.json" for me in (0, 1)]
    script = ROOT / "tests/support/host.py"
    hosts = [start(script, port, me, outputs[me], *task, env=UNOPTIMIZED) for me in (0, 1)]
    try:
        printed = "".join(finish(host)[1] for host in hosts)
    finally:
        for host in hosts:
            host.kill()
    return [json.loads(output.read_text()) for output in outputs], printed


@pytest.mark.slow
def test_two_hosts_give_the_stream_of_one_and_resume_its_state(toy, toy_dir, tmp_path):
    loader = jaxdata.load(toy, **ARGUMENTS)
    steps = loader.stream()
    for _ in range(STEPS.start):
        next(steps)
    results, _ = _two_hosts(tmp_path, "same_stream", toy_dir, json.dumps(steps.get_state()))
    assert results[0] == results[1] and len(results[0]) == 7
    for batches in results[0].values():
        for batch, wanted in zip(batches, map(loader.batch, STEPS), strict=True):
            assert_same({name: np.array(batch[name], wanted[name].dtype) for name in batch}, wanted)


@pytest.mark.slow(versions=True)
def test_a_run_on_spread_rows_is_killed_and_resumes_on_another_topology(toy, toy_dir, tmp_path):
    port, saved = free_port(), [tmp_path / f"saved{me}" for me in (0, 1)]
    task = "unused", "until_killed", toy_dir, tmp_path / "saved"
    hosts = [start(ROOT / "tests/support/host.py", port, me, *task) for me in (0, 1)]
    deadline = time.monotonic() + 240
    while not all(path.exists() for path in saved) and time.monotonic() < deadline:
        if any(host.poll() is not None for host in hosts):
            break
        time.sleep(0.05)
    errors = [host.kill() or host.communicate()[1] for host in reversed(hosts)]
    assert all(path.exists() for path in saved), errors
    first, second = (json.loads(path.read_text()) for path in saved)
    assert (first["own"], second["own"]) == (list(range(52)), list(range(52, 101)))
    assert first["seen"] == second["seen"] == first["stored"] and first["state"] == second["state"]
    three = jax.sharding.Mesh(np.array(jax.devices()[:3]), ("data",))
    resumed = jaxdata.load(toy, **IN_BLOCKS, residency="sharded", sharding=three).stream(0, 12)
    resumed.set_state(first["state"])
    alone = jaxdata.load(toy, **IN_BLOCKS, residency="host", sharding=jax.devices()[0])
    for batch, wanted in zip([*first["seen"], *resumed], alone.stream(0, 12), strict=True):
        assert_same({name: np.array(batch[name], wanted[name].dtype) for name in batch}, wanted)


@pytest.mark.slow
def test_each_host_reads_only_its_rows_even_if_rows_are_fewer_than_devices(toy_dir, tmp_path):
    results, _ = _two_hosts(tmp_path, "local_work", toy_dir)
    assert [(result["read"], result["own"]) for result in results] == [
        ([0, 1, 2, 3], None),
        ([4, 5, 6, 7], 1),
    ]
    for result in results:
        (batch,) = result["few"]
        assert batch["mask"] == [True, True, True, False] and sorted(batch["index"][:3]) == [
            0,
            1,
            2,
        ]
        assert result["short"] == [[8, 9, 10], [8, 9, 10, 11]]
        assert result["shared dispatches agree"]
        assert result["pmap"] == [[0, 1], [2, 3], [4, 5], [6, 7]]


@pytest.mark.slow(versions=True)
def test_if_one_host_fails_or_differs_all_raise(toy_dir, tmp_path):
    damaged = shutil.copytree(toy_dir, tmp_path / "damaged")
    next(damaged.glob("toy/train/*/image/c/0/0/0/0")).write_bytes(b"")
    for result in _two_hosts(tmp_path, "disagreements", damaged, toy_dir)[0]:
        assert "seed is 0 on process 0 and 1 on process 1" in result["seed"]
        assert "what the augmentations compute" in result["closure"]
        assert "sampler(1) gives other rows on another process" in result["later epoch"]
        assert result["data"].startswith("DataError: The processes' data differ")
        assert result["argument"].startswith("ValueError") and "batch_size=9" in result["argument"]
        assert result["source"].startswith("DataError") and "Could not find" in result["source"]
        assert result["damage"].startswith("DataError") and "is damaged" in result["damage"]
        assert result["afterwards"] == 13


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data_dir", "late", "conversions"),
    [
        ("shared", 0, 1),
        ("gs://bucket/store", 0, 1),
        ("disk{me}", 65, 2),
    ],
)
def test_hosts_convert_once_for_each_store_and_wait_for_a_late_one(
    tmp_path, gcs, data_dir, late, conversions
):
    results, printed = _two_hosts(
        tmp_path, "convert", data_dir if "://" in data_dir else tmp_path / data_dir, late
    )
    assert results[0] == results[1]
    assert printed.count("0.00/2.00k") == conversions
    assert ("Waiting in jaxdata.load for process 1" in printed) or not late

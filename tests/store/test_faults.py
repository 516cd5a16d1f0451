"""Kills, crowds, full disks and damage: the right bytes, or an error that says what to do."""

import errno
import glob
import hashlib
import itertools
import os
import random
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import writers as w
from helpers import Quiet, assert_rows, files_in, finish, run, serving, start

import jaxdata
from jaxdata._cli import main
from jaxdata._store.backends import Disk

ROWS = w.rows(600, (32, 32, 3), 100)

# A CIFAR-100 of 600 rows, in many shards, at the mirror. It waits for a line before it starts.
LOAD = """
import dataclasses, sys, jaxdata
from jaxdata._catalog import CATALOG
from jaxdata._store import writer
writer.SHARD_BYTES = 100_000
remote = jaxdata.Download("train.bin", int(sys.argv[1]), sys.argv[2], ())
splits = {"train": jaxdata.SplitSpec(600, (remote,))}
CATALOG["cifar100"] = dataclasses.replace(CATALOG["cifar100"], splits=splits)
print("ready", flush=True)
input()
data = jaxdata.dataset("cifar100")
print(data.read()["image"].sum(), data.fingerprint, flush=True)
"""


@pytest.fixture
def loading(src, monkeypatch, tmp_path):
    """A function that starts processes, all of which then load at once, and their right output."""
    path = w.cifar_binary(src / "train.bin", ROWS[0], ROWS[1] % 20, ROWS[1])
    data = path.read_bytes()

    class Slow(Quiet):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            self.reply(206 if start else 200, Content_Length=len(data) - start)
            for at in range(start, len(data), 100_000):
                time.sleep(0.003)
                self.wfile.write(data[at : at + 100_000])

    def launch(count):
        processes = [
            start("-c", LOAD, len(data), hashlib.sha256(data).hexdigest(), stdin=subprocess.PIPE)
            for _ in range(count)
        ]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * count
        return processes

    monkeypatch.delenv("JAXDATA_OFFLINE")
    fingerprint = jaxdata.dataset(
        "cifar100", source=path, data_dir=tmp_path / "reference"
    ).fingerprint
    with serving(Slow) as url:
        monkeypatch.setenv("JAXDATA_MIRROR", url)
        yield launch, f"{ROWS[0].sum()} {fingerprint}\n"


def _go(process):
    print(file=process.stdin, flush=True)
    return process


def _assert_no_debris(store):
    assert sorted(os.listdir(store)) == ["_downloads", "cifar100"]
    assert files_in(store / "_downloads") == ["cifar100/train.bin"]
    assert len(os.listdir(store / "cifar100/train")) == 2
    assert not list(store.rglob("*.draft"))


@pytest.mark.slow
def test_sigkill_at_random_moments(loading, store):
    """JAXDATA_KILLS=100 gives the full run."""
    (launch, expected), rng, stages = loading, random.Random(0), set()
    (process,) = launch(1)
    began = time.monotonic()
    assert _go(process).stdout.readline() == expected
    duration, _ = time.monotonic() - began, finish(process)
    kills = int(os.environ.get("JAXDATA_KILLS", "3"))
    signs = "_downloads/*/*", "*/train/*/image", "*/train/*.json"
    # Two moments go by files, so that the stages differ however the machine's speed varies.
    moments = [duration * (number + rng.random()) / kills for number in range(kills)]
    for moment in (signs[0], *moments, signs[-1]):
        shutil.rmtree(store)
        victim, survivor = launch(2)
        _go(victim)
        if moment in signs:
            while not glob.glob(moment, root_dir=store) and victim.poll() is None:
                time.sleep(0.001)
        else:
            time.sleep(moment)
        victim.kill()
        victim.communicate()
        stages.add(tuple(bool(list(store.glob(sign))) for sign in signs))
        assert finish(_go(survivor))[0] == expected
        _assert_no_debris(store)
    assert len(stages) > 1


class Killed(BaseException):
    pass


@pytest.mark.parametrize("how", ["convert", "overwrite"])
@pytest.mark.slow
def test_a_death_before_each_step_of_a_commit_leaves_the_old_state_or_the_new(
    src, store, monkeypatch, how
):
    """The moments that a random kill is least likely to hit. Nothing runs after the death."""
    old, new = (
        {"image": ROWS[0][rows], "label": ROWS[1][rows]} for rows in (slice(3), slice(3, 8))
    )
    w.cifar_binary(src / "train.bin", new["image"], new["label"] % 20, new["label"])

    def act():
        if how == "convert":
            return jaxdata.dataset("cifar100", source=src)
        return jaxdata.create("mine", {"train": new, "test": new}, overwrite=True)

    for fatal in itertools.count():
        shutil.rmtree(store, ignore_errors=True)
        jaxdata.create("mine", {"train": old, "test": old})
        calls = itertools.count()

        def dying(method, calls=calls, fatal=fatal):
            def call(*arguments):
                if next(calls) >= fatal:
                    raise Killed
                return method(*arguments)

            return call

        with monkeypatch.context() as patch:
            for name in ("write", "publish", "delete", "delete_folder", "prune"):
                patch.setattr(Disk, name, dying(getattr(Disk, name)))
            try:
                act()
                break
            except Killed:
                (store / (".cifar100.lock" if how == "convert" else ".mine.lock")).touch()
        assert len(jaxdata.dataset("mine", "all").read()["image"]) in (6, 10)
        assert_rows(act(), *new.values())
        assert {len(os.listdir(folder)) for folder in store.glob("*/t*")} == {2}
        assert (
            not [*store.rglob("*.draft"), *store.glob(".*")]
            and len(list(store.glob("mine/created*"))) == 1
        )
    assert fatal > 6


@pytest.mark.slow
@pytest.mark.parametrize("kill", [False, True])
def test_eight_processes_on_an_empty_store(loading, store, kill):
    launch, expected = loading
    first, *others = launch(8)
    _go(first)
    while not list(store.glob("cifar100/train/*")):
        time.sleep(0.001)
    first.send_signal(signal.SIGSTOP)  # It now holds the lock, mid-conversion.
    assert ["Waiting for another process" in _go(each).stderr.readline() for each in others] == [
        True
    ] * 7
    first.send_signal(signal.SIGKILL if kill else signal.SIGCONT)
    outputs = [finish(process) for process in others]
    assert finish(first, -signal.SIGKILL * kill)[0] == expected * (not kill)
    assert [out for out, _ in outputs] == [expected] * 7
    assert sum("Converting" in err for _, err in outputs) == kill
    _assert_no_debris(store)


@pytest.mark.slow
@pytest.mark.parametrize("links", [True, False])
def test_without_locks_racing_writers_agree(src, store, monkeypatch, links):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    barrier, publish = threading.Barrier(4, timeout=60), Disk.publish
    monkeypatch.setattr("fcntl.flock", unsupported)
    monkeypatch.setattr(Disk, "publish", lambda *arguments: (barrier.wait(), publish(*arguments)))
    if not links:
        monkeypatch.setattr(os, "link", unsupported)
    w.cifar_binary(src / "train.bin", ROWS[0][:9], [0] * 9, ROWS[1][:9])
    for _ in range(10):
        shutil.rmtree(store, ignore_errors=True)
        with ThreadPoolExecutor(4) as pool:
            for data in list(pool.map(lambda _: jaxdata.dataset("cifar100", source=src), range(4))):
                assert_rows(data, ROWS[0][:9], ROWS[1][:9])
        assert os.listdir(store) == ["cifar100"] and len(os.listdir(store / "cifar100/train")) == 2


@pytest.mark.slow
@pytest.mark.parametrize("change", ["convert", "replace", "remove"])
@pytest.mark.parametrize("residency", ["host", "store"])
def test_a_reader_is_never_misled_by_another_process(arrays, small_shards, change, residency):
    jaxdata.create("mine", {"train": arrays})
    steps = jaxdata.load(
        "mine", batch_size=8, normalize=None, shuffle=False, residency=residency, prefetch=0
    ).stream()
    script = {
        "convert": "jaxdata.dataset('fashion_sample')",
        "replace": "image = ~jaxdata.dataset('mine').read()['image']; "
        "jaxdata.create('mine', {'train': {'image': image}}, overwrite=True)",
        "remove": "from jaxdata._cli import main; main(['remove', 'mine'])",
    }[change]
    other = start("-c", f"import jaxdata; {script}")
    try:
        while other.poll() is None:
            batch = next(steps)
            assert np.array_equal(batch["image"], arrays["image"][batch["index"]])
            time.sleep(0.005)
    except jaxdata.DataError as error:
        assert "removed or replaced" in str(error) and residency == "store" and change != "convert"
    finish(other)


@pytest.mark.slow
def test_a_full_disk(src, store):
    script = """
        import resource, signal, sys, jaxdata
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            jaxdata.dataset("fashion_sample")
        except jaxdata.DataError as error:
            print(error)
    """
    assert re.search("Could not write .*Check the space", run(script))
    assert os.listdir(store) == []
    assert jaxdata.dataset("fashion_sample").official


@pytest.mark.slow
def test_a_store_that_is_read_only_or_another_users():
    script = """
        import os, sys, jaxdata
        rows = jaxdata.dataset("fashion_sample", "test[:5]", data_dir=sys.argv[1]).read()
        jaxdata.create("mine", {"train": rows}, data_dir=sys.argv[1])
        if os.getuid() == 0:  # Permissions do not bind root, so become someone else.
            os.seteuid(65534)
        else:
            os.system(f"chmod -R a-w {sys.argv[1]}")
        print(len(jaxdata.dataset("fashion_sample", "test", data_dir=sys.argv[1]).read()["image"]))
        print(len(jaxdata.create("mine", {"train": rows}, data_dir=sys.argv[1])))
        try:
            jaxdata.create("new", {"train": rows}, data_dir=sys.argv[1])
        except jaxdata.DataError as error:
            print("Permission denied" in str(error) and "another data_dir" in str(error))
    """
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to others.
        os.chmod(folder, 0o755)
        assert run(script, folder).split() == ["500", "5", "True"]


def _damage(rng, root):
    """Spoils one file, and says how."""
    files = [root / file for file in files_in(root) if not re.search(r"\.\w{12}/zarr.json", file)]
    shards = [file for file in files if "/c/" in str(file)]
    kind = rng.choice(["flip", "flip", "cut", "delete", "swap", "manifest"])
    path = rng.choice(
        [file for file in files if file not in shards] if kind == "manifest" else shards
    )
    data = bytearray(path.read_bytes())
    if kind == "delete":
        path.unlink()
    elif kind == "swap":
        alike = [file for file in shards if file.stat().st_size == len(data) and file != path]
        other = rng.choice(alike or [file for file in shards if file != path])
        path.write_bytes(other.read_bytes())
        other.write_bytes(data)
    elif kind == "cut":
        path.write_bytes(data[: rng.randrange(len(data))])
    else:
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        path.write_bytes(data)
    return kind, path


@pytest.mark.slow
@pytest.mark.parametrize("cases", [30, pytest.param(200, marks=pytest.mark.slow)])
def test_damage_never_gives_a_wrong_batch(arrays, store, tmp_path, small_shards, cases):
    jaxdata.create("mine", {"train": arrays})
    sound, rng = store.rename(tmp_path / "sound"), random.Random(0)
    for _ in range(cases):
        shutil.rmtree(store, ignore_errors=True)
        case = _damage(rng, shutil.copytree(sound, store))
        for residency in ("device", "host", "store"):
            with pytest.raises(jaxdata.DataError, match="jaxdata remove mine"):
                for batch in jaxdata.load(
                    "mine", batch_size=32, normalize=None, shuffle=False, residency=residency
                ):
                    index = np.asarray(batch["index"])
                    assert all(
                        np.array_equal(batch[name], arrays[name][index]) for name in arrays
                    ), case
        assert main(["verify", "mine"]) == 1
    assert main(["remove", "mine"]) == 0
    assert_rows(jaxdata.create("mine", {"train": arrays}), arrays["image"], arrays["label"])


@pytest.mark.parametrize("file", ["created.*.json", "train/*.json", "train/*/image/c/0/0/0/0"])
def test_overwrite_repairs_a_created_dataset(arrays, store, file):
    jaxdata.create("mine", {"train": arrays})
    next(store.glob(f"mine/{file}")).write_bytes(b"{")
    assert_rows(
        jaxdata.create("mine", {"train": arrays}, overwrite=True), arrays["image"], arrays["label"]
    )
    assert len(os.listdir(store / "mine/train")) == 2

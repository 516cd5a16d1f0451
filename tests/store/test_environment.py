"""Threads, stuck reads, odd names, full disks and other people's platforms."""

import itertools
import os
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import writers as w
from helpers import files_in, run, says
from PIL import Image

import jaxdata
from jaxdata._cli import main
from jaxdata._dataset.rows import Rows
from jaxdata._files import download
from jaxdata._store.backends import Bucket, Disk


@pytest.mark.slow
@pytest.mark.parametrize("residency", ["device", "host", "store"])
def test_threads_that_share_an_iterator_get_each_batch_once(toy, residency):
    loader = jaxdata.load(toy, batch_size=8, residency=residency)
    steps = loader.stream(0, 20 * len(loader))
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(list, [steps] * 4))
    rows = [
        np.asarray(batch["index"])[np.asarray(batch["mask"])] for batch in itertools.chain(*parts)
    ]
    assert np.bincount(np.concatenate(rows)).tolist() == [20] * len(toy)
    assert sum(map(bool, parts)) > 1


@pytest.mark.slow
def test_closing_does_not_wait_for_a_stuck_read(toy, monkeypatch):
    steps = jaxdata.load(toy, batch_size=8, residency="store").stream()
    stuck, freed, take = threading.Event(), threading.Event(), Rows.take
    monkeypatch.setattr(
        Rows, "take", lambda *given: stuck.set() or (freed.wait(6) and take(*given))
    )
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(list, steps)
        stuck.wait()
        began = time.monotonic()
        steps.close()
        took = time.monotonic() - began
        freed.set()
    assert took < 5 and len(waiting.result()) <= 1


def test_many_classes_are_found_by_name_in_linear_time():
    names = [f"Class {n}" for n in range(40_000)]
    rows = {"image": np.zeros((len(names), 1, 1), np.uint8), "label": np.arange(len(names))}
    data, began = jaxdata.create("many", {"train": rows}, class_names=names), time.process_time()
    assert data.select_classes(map(str.lower, names[::-2])).labels[-1] == 39_999
    assert len(data.per_class(dict.fromkeys(names[::2], 1))) == 20_000
    assert time.process_time() - began < 5  # A search for each name takes minutes.


def test_odd_names_are_shown_with_escapes(src, capsys, monkeypatch):
    images, _ = w.rows(4, (5, 5, 3), 2)
    for number, image in enumerate(images):
        folder = src / ["é\x1b[2J\nx", os.fsdecode(b"\xff")][number % 2]
        folder.mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    (src / "\x1b[2J.txt").write_text("Notes")
    data = jaxdata.create("odd", source=src)
    assert data.class_names == ("é\x1b[2J\nx", "\udcff")
    monkeypatch.chdir(src.parent)
    for command in ("info odd", f"info odd --source {src}", "preview odd"):
        assert main(command.split()) == 0
    with pytest.raises(ValueError, match="asks for 9 rows") as refusal:
        data.per_class(9)
    for text in (capsys.readouterr().out, data._repr_html_(), str(refusal.value)):
        assert r"é\x1b[2J\nx" in text and b"\x1b" not in text.encode()


@pytest.fixture
def nearly_full(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=1000))


def test_what_cannot_fit_is_refused_before_it_is_written(nearly_full, arrays, store, src):
    with pytest.raises(jaxdata.DataError, match=r"needs 12,726 bytes, and the disk has 1,000 free"):
        jaxdata.create("mine", {"train": {"image": arrays["image"]}})
    with pytest.raises(jaxdata.DataError, match=r"no room for the train .* needs 1,576,000 bytes"):
        jaxdata.dataset("fashion_sample")
    assert not files_in(store)
    remote = jaxdata.Download("file.bin", 5000, "0" * 64, ["http://127.0.0.1:1"])
    with pytest.raises(jaxdata.DataError, match=r"no room for .*file.bin.* needs 5,000 bytes"):
        download.fetch(remote, src, "mine")


@pytest.mark.slow
def test_a_write_that_fails_later_gives_the_sizes_too():
    script = """
        import resource, numpy as np, jaxdata
        resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
        try:
            jaxdata.create("mine", {"train": [{"image": np.zeros((100, 30, 30), "u1")}] * 2})
        except jaxdata.DataError as error:
            print(error)
    """
    assert "needs at least 180,000 bytes, and the disk has " in run(script)


def test_names_that_differ_only_in_case(arrays, store, monkeypatch):
    rows = {"image": arrays["image"], "x": arrays["label"], "X": arrays["flag"]}
    with says("X, x differ only in letter case"):
        assert np.array_equal(jaxdata.create("both", {"train": rows}).read()["X"], arrays["flag"])
    monkeypatch.setattr(Disk, "url", lambda self, path: os.path.join(self.root, path.lower()))
    with pytest.raises(jaxdata.DataError, match="letter case, which the disk"):
        jaxdata.create("folded", {"train": rows})
    with pytest.raises(jaxdata.DataError, match="'Both' would replace 'both'"):
        jaxdata.create("Both", {"train": arrays}, overwrite=True)
    with pytest.raises(ValueError, match="differ by more than letter case"):
        jaxdata.create("splits", {"val": arrays, "Val": arrays})


def test_the_callers_region_is_not_taken_for_the_buckets(monkeypatch):
    def region(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        return Bucket("s3", "bucket", "").spec("").get("aws_region")

    assert region(AWS_REGION="eu-west-1") is None
    assert region(AWS_REGION="us-gov-west-1") == "us-gov-west-1"
    assert region(AWS_REGION="auto", AWS_ENDPOINT_URL="http://127.0.0.1:1") == "auto"


def test_gclouds_folder_is_named_on_windows(monkeypatch):
    monkeypatch.setattr(os, "environ", {"APPDATA": "roaming"})
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        Bucket("gs", "bucket", "").spec("")
    assert os.environ["CLOUDSDK_CONFIG"] == os.path.join("roaming", "gcloud")

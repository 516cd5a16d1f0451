"""Bad files get a clear error and leave nothing behind; files past a limit get it quickly."""

import gzip
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest
import writers as w
from helpers import files_in, run

import jaxdata

GREY, COLOUR = w.rows(300, (28, 28, 1), 10), w.rows(5, (32, 32, 3), 10)


def _edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def _cut(path):
    _edit(path, lambda data: data[: len(data) // 2])


def _npz(src, labels, images=COLOUR[0]):
    return w.npz(src / "train_data_batch_1.npz", data=w.planar(images), labels=labels)


def _packed(src, name):
    w.cifar_binary(src / "data_batch_1.bin", *COLOUR)
    return w.archive(src / name, w.take(src))


CASES = {
    "cut IDX": ("mnist", "cut short", lambda src: _cut(w.idx(src, *GREY)[0])),
    "cut gzip": ("mnist", "cut short", lambda src: _cut(w.idx(src, *GREY, suffix=".gz")[0])),
    "gzip checksum": (
        "mnist",
        "CRC",
        lambda src: _edit(w.idx(src, *GREY, suffix=".gz")[0], lambda d: d[:-8] + bytes(4) + d[-4:]),
    ),
    "extra bytes": (
        "mnist",
        "more bytes",
        lambda src: _edit(w.idx(src, *GREY)[1], lambda d: d + b"\0"),
    ),
    "magic": (
        "mnist",
        "magic number is 00 00 07 03",
        lambda src: _edit(w.idx(src, *GREY)[0], lambda d: b"\0\0\7" + d[3:]),
    ),
    "web page": (
        "mnist",
        "web page",
        lambda src: w.idx(src, *GREY)[0].write_bytes(b"<!DOCTYPE html>"),
    ),
    "counts": (
        "mnist",
        "300 images but .* 299 labels",
        lambda src: w.idx(src, GREY[0], GREY[1][1:]),
    ),
    "no labels": ("mnist", "no label file", lambda src: w.idx(src, *GREY)[1].unlink()),
    "label range": (
        "mnist",
        "label 10, which is out of range",
        lambda src: w.idx(src, GREY[0], GREY[1] + 1),
    ),
    "image size": (
        "mnist",
        r"shape \(20, 28, 1\)",
        lambda src: w.idx(src, GREY[0][:, :20], GREY[1]),
    ),
    "empty file": ("cifar10", "no rows", lambda src: w.save(src / "data_batch_1.bin", b"")),
    "cut records": (
        "cifar10",
        "cut short",
        lambda src: _cut(w.cifar_binary(src / "data_batch_1.bin", *COLOUR)),
    ),
    "cut pickle": (
        "cifar10",
        "cut short",
        lambda src: _cut(w.pickled(src / "data_batch_1", *COLOUR)),
    ),
    "cut t7": (
        "cifar10",
        "cut short",
        lambda src: _cut(w.t7_batch(src / "data_batch_1.t7", *COLOUR)),
    ),
    "cut mat": (
        "cifar10",
        "cut short|no labels",
        lambda src: _cut(
            w.mat(src / "data_batch_1.mat", labels=COLOUR[1], data=w.planar(COLOUR[0]))
        ),
    ),
    "cut parquet": (
        "cifar10",
        "not parquet",
        lambda src: w.save(src / "train.parquet", b"PAR1..."),
    ),
    "cut tar.gz": ("cifar10", "cut short", lambda src: _cut(_packed(src, "cifar-10.tar.gz"))),
    "cut tar": ("cifar10", "cut short", lambda src: _cut(_packed(src, "cifar-10.tar"))),
    "cut zip": ("cifar10", "cut short", lambda src: _cut(_packed(src, "cifar-10.zip"))),
    "cut png": (
        "cifar10",
        "not an image",
        lambda src: w.save(src / "train/cat/1.png", w.png(COLOUR[0][0])[:99]),
    ),
    "png size": (
        "cifar10",
        "28×28 pixels",
        lambda src: w.save(src / "train/cat/1.png", w.png(GREY[0][0])),
    ),
    "cut npz": ("imagenet32", "cut short", lambda src: _cut(_npz(src, COLOUR[1] + 1))),
    "label 0": ("imagenet32", "label 0, .* from 1 to 1000", lambda src: _npz(src, np.arange(5))),
    "half label": ("imagenet32", "label 1.5", lambda src: _npz(src, np.full(5, 1.5))),
    "objects": ("imagenet32", "holds object", lambda src: _npz(src, np.ones((5, 2), object))),
    "scaled": (
        "imagenet32",
        "scaled or normalized",
        lambda src: _npz(src, np.ones(5), COLOUR[0] / 127.5 - 1),
    ),
    "other size": ("imagenet16", r"shape \(32, 32, 3\)", lambda src: _npz(src, np.ones(5))),
}


@pytest.mark.parametrize("case", CASES)
def test_a_clear_error_and_no_half_made_store(src, store, case):
    name, message, write = CASES[case]
    write(src)
    before = {file: (src / file).read_bytes() for file in files_in(src)}
    with pytest.raises(jaxdata.DataError, match=message) as raised:
        jaxdata.load(name, source=src)
    assert str(src) in str(raised.value) or case == "empty file"
    assert not list(store.glob("*"))
    assert before == {file: (src / file).read_bytes() for file in files_in(src)}


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_never_runs(src, protocol):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(src / "ran"),)

    w.pickled(src / "data_batch_1", *COLOUR, protocol, extra=Call())
    with pytest.raises(jaxdata.DataError, match=r"names the global \w+\.mkdir"):
        jaxdata.dataset("cifar10", source=src)
    assert not (src / "ran").exists()


def test_create_does_not_guess_where_labels_start(src):
    for write in (
        lambda: w.pickled(src / "mine.pkl", COLOUR[0], COLOUR[1] + 1),
        lambda: w.npz(src / "mine.npz", data=w.planar(COLOUR[0]), labels=COLOUR[1] + 1),
    ):
        with pytest.raises(jaxdata.DataError, match=r"count from 0.* or from 1"):
            jaxdata.create("mine", source=write())


@pytest.mark.parametrize(
    "name", ["../x", "a/b", "/x", "..", ".", "", "a\\b", "a\0", "x\n", "x" * 61]
)
def test_no_name_is_a_path(tmp_path, name):
    rows = {"image": GREY[0]}
    for arguments in (
        (name, {"train": rows}),
        ("ok", {name: rows}),
        ("ok", {"train": rows | {name: GREY[1]}}),
    ):
        with pytest.raises(ValueError, match="must be up to 60 letters"):
            jaxdata.create(*arguments)
    for arguments in ((name,), ("fashion_sample", name)):
        with pytest.raises(ValueError, match=r"Unknown dataset|not valid|no split"):
            jaxdata.dataset(*arguments)
    assert files_in(tmp_path) == []


def _hostile(src):
    """Small files that ask for far more than they hold, each with its dataset and its refusal."""
    for folder, sizes in (
        ("rows", (2**32 - 1, 28, 28)),
        ("side", (1, 2**31, 2**31)),
        ("promise", (2**31 - 1, 28, 28)),
    ):
        w.save(src / folder / "train-images", b"\0\0\x08\3" + struct.pack(">3I", *sizes))
        w.save(src / folder / "train-labels", b"\0\0\x08\1" + struct.pack(">I", sizes[0]))
    w.save(src / "bytes/data_batch_1", b"\x80\4}\x8e" + struct.pack("<Q", 2**32))
    w.save(src / "bytearray/data_batch_1", b"\x80\5}\x96" + struct.pack("<Q", 2**50))
    w.save(src / "memo/data_batch_1", b"\x80\2}r\xff\xff\xff\x7f.")
    w.save(src / "tuples/data_batch_1", b"\x80\2})" + b"\x85" * 200_000 + b"Ns.")
    w.save(
        src / "repeats/data_batch_1",
        pickle.dumps({"data": [np.zeros(3072, "u1")] * 500_000, "labels": [0]}),
    )
    nested = b"".join(struct.pack("<3i", 3, number, 1) for number in range(1, 5000))
    w.save(src / "tables/data_batch_1.t7", nested)
    w.t7(
        src / "stride/data_batch_1.t7",
        {"data": np.broadcast_to(np.zeros(1, "u1"), (3072, 2**31 - 1))},
    )
    files = {"data_batch_1.bin": bytes(3073)}
    for _ in range(4):
        files = {"cifar-10.zip": w.archive(src / "nested/cifar-10.zip", files).read_bytes()}
    (src / "zip").mkdir()
    with zipfile.ZipFile(src / "zip/cifar-10.zip", "w") as zipped:
        zipped.writestr("data_batch_1.bin", bytes(3073))
        zipped.filelist[0].file_size = 2**40
    (src / "gzip").mkdir()
    (src / "gzip/cifar-10.tar.gz").write_bytes(gzip.compress(bytes(2**24)) * 200)
    return {
        "rows": "mnist:limit for rows",
        "side": "mnist:limit for bytes in a row",
        "promise": "mnist:cut short",
        "bytes": "cifar10:cut short",
        "bytearray": "cifar10:limit for bytes",
        "memo": "cifar10:no images",
        "tuples": "cifar10:where a string belongs",
        "repeats": "cifar10:limit for unpacked bytes",
        "tables": "cifar10:limit for nesting",
        "stride": "cifar10:limit for elements",
        "nested": "cifar10:limit for nested archives",
        "zip": "cifar10:limit for unpacked bytes",
        "gzip": "cifar10:limit for unpacked bytes",
    }


@pytest.mark.slow
def test_limits_refuse_within_a_cap_on_memory_and_time(src):
    cases = _hostile(src)
    script = """
        import resource, sys, time, psutil, jaxdata
        jaxdata.dataset("fashion_sample").read()  # Starts tensorstore's threads before the cap.
        cap = psutil.Process().memory_info().vms + (700 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for folder, name in zip(sys.argv[1::2], sys.argv[2::2]):
            start = time.process_time()
            try:
                jaxdata.dataset(name, source=folder)
            except jaxdata.DataError as error:
                print(time.process_time() - start < 15, repr(error))
    """
    arguments = [
        each for folder, case in cases.items() for each in (src / folder, case.split(":")[0])
    ]
    for line, case in zip(run(script, *arguments).splitlines(), cases.values(), strict=True):
        assert line.startswith("True") and case.split(":")[1] in line, (case, line)

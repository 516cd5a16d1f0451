"""Layouts from before today's conventions."""

import gzip

import numpy as np
import pytest
import writers as w
from helpers import assert_rows

import jaxdata

LABELS = np.arange(30) % 10


@pytest.fixture
def digits():
    return jaxdata.dataset("fashion_sample", "test")[:30].read()["image"][:, 6:22, 6:22]


def test_python_2s_protocol_0(src):
    images = np.arange(256, dtype="u1").reshape(4, 8, 8, 1)
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\np2\n(cnumpy\nndarray\np3\n(I0\ntS'b'\ntRp4\n"
        b"(I1\n(I4\nI8\nI8\ntcnumpy\ndtype\np5\n(S'u1'\nI0\nI1\ntRp6\n(I3\nS'|'\nNNNI-1\nI-1\nI0\n"
        b"tbI00\nS" + repr(images.tobytes())[1:].encode() + b"\ntb"
    )
    w.save(src / "old.p", b"(dp1\nS'x'\n" + array + b"sS'y'\n(lp7\nI0\naL1L\naI2\naI1\nas.")
    assert_rows(jaxdata.create("mine", source=src), images, [0, 1, 2, 1])


def test_usps_has_signed_floats_between_spaces(src, digits):
    signed = (digits / 127.5 - 1).round(3)
    for name, rows in {"zip.train": slice(20), "zip.test.gz": slice(20, 30)}.items():
        pairs = zip(LABELS[rows], signed[rows], strict=True)
        lines = [f"{y:.4f} " + " ".join(f"{v:.4f}" for v in x.ravel()) + " \n" for y, x in pairs]
        w.save(src / name, "".join(lines).encode())
    assert_rows(jaxdata.create("usps", source=src), signed[:20].astype("f4"), LABELS[:20])
    assert jaxdata.dataset("usps", "test").labels.tolist() == LABELS[20:].tolist()


def test_one_hot_labels_after_the_pixels(src, digits):
    inked = (digits > 100).astype("u1")
    rows = np.c_[inked.reshape(30, -1), np.eye(10)[LABELS]]
    np.savetxt(src / "semeion.data", rows, ["%.4f"] * 256 + ["%d"] * 10, newline=" \n")
    with pytest.raises(jaxdata.DataError, match="266 columns.*shape="):
        jaxdata.create("mine", source=src)
    assert_rows(jaxdata.create("mine", source=src, shape=(16, 16)), inked, LABELS)


@pytest.mark.parametrize("is_labelled", [False, True])
@pytest.mark.parametrize("save", [w.npz, w.mat])
def test_an_image_in_each_column_of_a_matrix(src, digits, save, is_labelled):
    labels = {"y": LABELS} if is_labelled else {}
    path = save(src / "faces", ff=digits.reshape(30, -1).T, **labels)
    stored = jaxdata.create("mine", source=path, shape=(16, 16), transposed=False).read()
    np.testing.assert_equal(stored, {"image": digits} | ({"label": LABELS} if labels else {}))


def test_arrays_of_objects_are_read_without_running_their_pickle(src, digits):
    names = np.array(["cat", "dog", "emu"] * 10, object)
    w.npz(src / "a.npz", x=digits, y=names)
    assert_rows(jaxdata.create("mine", source=src), digits, [0, 1, 2] * 10)
    names[3] = gzip.GzipFile
    w.npz(src / "a.npz", x=digits, y=names)
    with pytest.raises(jaxdata.DataError, match="gzip.GzipFile.*Nothing in it was run"):
        jaxdata.create("other", source=src)

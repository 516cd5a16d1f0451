"""CSV as programs and spreadsheets save it."""

import numpy as np
import pytest
import writers as w
from helpers import assert_rows

import jaxdata

ROWS = w.rows(6, (28, 28, 1), 10)
ROWS[0][:, 0, 0] = 0  # As in MNIST, the corner is background.
LINES = w.csv_lines(*ROWS)
PIXELS = ",".join(f"pixel{at}" for at in range(784))
GRID = ",".join(f"{y + 1}x{x + 1}" for y, x in np.ndindex(28, 28))
HEADED = "\n".join([f"label,{PIXELS}", *LINES]) + "\n"
LABEL_LAST = [",".join(line.split(",", 1)[::-1]) for line in LINES]


def _by_title(text):
    cells = np.array([line.split(",") for line in text.splitlines()])
    return "\n".join(map(",".join, cells[:, cells[0].argsort()]))


def _load(src, text, encoding="utf-8"):
    return jaxdata.dataset("mnist", source=w.save(src / "train.csv", text.encode(encoding)))


SAME = {
    "no header": "\n".join(LINES),
    "header": HEADED,
    "comments": "# Saved by NumPy\n# " + HEADED,
    "byte-order mark": "\ufeff" + "\n".join(LINES),
    "CRLF": HEADED.replace("\n", "\r\n"),
    "CR": HEADED.replace("\n", "\r"),
    "semicolons": "sep=;\n" + HEADED.replace(",", ";"),
    "tabs": HEADED.replace(",", "\t"),
    "spaces": HEADED.replace(",", " "),
    "padding": HEADED.replace(",", " , "),
    "empty rows": HEADED.replace("\n", "\n\n" + "," * 784 + "\n"),
    "title": "MNIST, exported 2020" + "," * 783 + "\n2020,1,2,3\n\n" + HEADED,
    "title without header": "My digits\n" + "\n".join(LINES),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in HEADED.splitlines()),
    "trailing comma": HEADED.replace("\n", ",\n"),
    "floats": "\n".join(line.replace(",", ".0,") for line in LINES),
    "decimal commas": "\n".join(line.replace(",", ",00;") for line in LINES),
    "numbered header": "\n".join([",".join(map(str, range(785))), *LINES]),
    "label and numbers": "\n".join(["label," + ",".join(map(str, range(1, 785))), *LINES]),
    "row numbers": "\n".join(
        [f",Label,{PIXELS}", *(f"{at},{line}" for at, line in enumerate(LINES))]
    ),
    "label last": "\n".join([f"{PIXELS},class", *LABEL_LAST]),
    "label last, under any title": "\n".join([f"{PIXELS},character", *LABEL_LAST]),
    "a row of types": "\n".join([f"{PIXELS},class", "int," * 784 + "int", *LABEL_LAST]),
    "the last column moved first": HEADED.replace("label", "pixel784"),
    "image ids": "\n".join(
        [f"ImageId,{PIXELS},Label_ID", *(f"{at},{line}" for at, line in enumerate(LABEL_LAST))]
    ),
    "columns sorted as text": _by_title(HEADED),
    "rows and columns sorted as text": _by_title(HEADED.replace(PIXELS, GRID)),
    "x before y": HEADED.replace(PIXELS, ",".join(f"x{x}y{y}" for y, x in np.ndindex(28, 28))),
}


@pytest.mark.parametrize("variant", SAME)
def test_the_same_rows(src, variant):
    assert_rows(_load(src, SAME[variant]), *ROWS)


REFUSED = {
    "line 2, has the label '#VALUE!'": HEADED.replace(f"\n{ROWS[1][0]},", "\n#VALUE!,", 1),
    "784 values under a header of 785": "\n".join(
        [f"label,{PIXELS}", *(line.rsplit(",", 1)[0] + "," for line in LINES)]
    ),
    "line 8, has 3 values where the first row has 785": HEADED + "1,2,3\n",
    "line 2, has the label 'x'": HEADED.replace(f"\n{ROWS[1][0]},", "\nx,", 1),
    "line 1, column 2, holds ''": "\n".join(LINES).replace(",0,", ",,", 1),
    "pixel value 256": HEADED.replace(",0,", ",256,"),
    "pixel value 0.5": HEADED.replace(",0,", ",0.5,"),
    "has no labels": "\n".join([PIXELS, *(line.split(",", 1)[1] for line in LINES)]),
    "no labels, which": "\n".join([f"ImageId,{PIXELS}", *LINES]),
    "784 columns": "\n".join(line.split(",", 1)[1] for line in [f"{PIXELS},letter", *LABEL_LAST]),
    "which mnist needs": "\n".join(
        [",".join(["p", *(f"p.{at}" for at in range(1, 784))]), *(line[2:] for line in LINES)]
    ),
    "786 columns": "\n".join(f"1,{line}" for line in LINES),
    "Add a header": "\n".join(LABEL_LAST),
    "no row of pixel values": "",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_message_names_the_cause(src, message):
    with pytest.raises(jaxdata.DataError, match=message):
        _load(src, REFUSED[message])


def test_without_a_header_the_whole_file_shows_where_the_label_is(src):
    """Sorted by class, so that its first thousand labels are 0, and with no blank corner."""
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [1100, 50, 50])
    images = (rng.integers(20, 90, (1200, 1)) + rng.integers(0, 5, (1200, 16))).astype("u1")
    np.savetxt(src / "train.csv", np.c_[labels, images], "%d", ",")
    assert_rows(jaxdata.create("first", source=src), images.reshape(-1, 4, 4, 1), labels)
    np.savetxt(src / "train.csv", np.c_[images, labels], "%d", ",")
    with pytest.raises(jaxdata.DataError, match="Add a header"):
        jaxdata.create("last", source=src)


def test_two_classes_last_are_noticed_though_a_corner_is_not_always_blank(src):
    pixels = np.zeros((200, 16), int)
    pixels[7, 0] = 3
    np.savetxt(src / "train.csv", np.c_[pixels, np.arange(200) % 2], "%d", ",")
    with pytest.raises(jaxdata.DataError, match="Add a header"):
        jaxdata.create("last", source=src)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings(src, encoding):
    assert_rows(_load(src, "Données\n" + HEADED, encoding), *ROWS)

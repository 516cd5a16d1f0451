"""Saves one table in every container. A new format joins `tests/roles` with one writer here.

A writer takes a folder, the images and the other columns as lists. It returns `create`'s arguments.
"""

import csv
import io
import json
import pickle

import containers as c
import h5py
import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import writers as w
from PIL import Image

WRITERS = {}
PARTNERS = set()  # They need the packages of that dependency group.


def writer(function):
    WRITERS[function.__name__] = function
    return function


def partner(function):
    PARTNERS.add(function.__name__)
    return writer(function)


def _rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def csv_text(columns, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


def save_xlsx(path, **sheets):
    workbook = openpyxl.Workbook(write_only=True)
    for title, columns in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in [list(columns), *zip(*columns.values(), strict=True)]:
            sheet.append(row)
    workbook.save(path)


def save_mat73(path, **variables):
    """As MATLAB does: HDF5 after a header, with axes reversed and text as UTF-16 codes."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, values in variables.items():
            if isinstance(values[0], str):
                texts = []
                for row, text in enumerate(values):
                    codes = np.array([[ord(each)] for each in text], "u2")
                    cell = file.create_dataset(f"#refs#/{key}{row}", data=codes)
                    cell.attrs["MATLAB_class"] = np.bytes_("char")
                    texts.append(cell.ref)
                file.create_dataset(key, data=[texts], dtype=h5py.ref_dtype)
                file[key].attrs["MATLAB_class"] = np.bytes_("cell")
            else:
                file[key] = np.atleast_2d(values).T
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def _pixels(images):
    return {
        f"pixel{at}": each.tolist() for at, each in enumerate(images.reshape(len(images), -1).T)
    }


def _files(folder, images):
    names = [f"im{row:02}.png" for row in range(len(images))]
    for name, image in zip(names, images, strict=True):
        w.save(folder / "images" / name, w.png(image))
    return names


def _encoded(images, columns):
    return pyarrow.table({"image": list(map(w.png, images)), **columns})


@writer
def npz(folder, images, columns):
    return {"source": w.npz(folder / "all.npz", image=images, **columns)}


@writer
def hdf5(folder, images, columns):
    with h5py.File(folder / "all.h5", "w") as file:
        file.update({"image": images, **columns})
    return {"source": folder}


@writer
def matlab(folder, images, columns):
    cells = {t: np.array(v, object if isinstance(v[0], str) else None) for t, v in columns.items()}
    return {"source": w.mat(folder / "all.mat", image=np.moveaxis(images, 0, -1), **cells)}


@writer
def matlab73(folder, images, columns):
    save_mat73(folder / "all.mat", image=np.moveaxis(images, 0, -1), **columns)
    return {"source": folder}


@writer
def pickled(folder, images, columns):
    return {"source": w.save(folder / "all.pkl", pickle.dumps({"image": images, **columns}))}


@writer
def parquet(folder, images, columns):
    pyarrow.parquet.write_table(_encoded(images, columns), folder / "all.parquet")
    return {"source": folder}


@writer
def arrow(folder, images, columns):
    table = _encoded(images, columns)
    with pyarrow.ipc.new_stream(str(folder / "all.arrow"), table.schema) as stream:
        stream.write_table(table)
    return {"source": folder}


@writer
def flat_csv(folder, images, columns):
    w.save(folder / "all.csv", csv_text(columns | _pixels(images)).encode())
    return {"source": folder, "shape": images.shape[1:]}


@writer
def flat_parquet(folder, images, columns):
    pyarrow.parquet.write_table(pyarrow.table(columns | _pixels(images)), folder / "all.parquet")
    return {"source": folder, "shape": images.shape[1:]}


@writer
def tfrecord(folder, images, columns):
    rows = _rows({"image": list(map(w.png, images)), **columns})
    encoded = ({k: v.encode() if isinstance(v, str) else v for k, v in row.items()} for row in rows)
    return {"source": w.save(folder / "all.tfrecord", c.framed(*map(c.example, encoded)))}


@writer
def webdataset(folder, images, columns):
    members = {}
    for number, (image, row) in enumerate(zip(images, _rows(columns), strict=True)):
        members |= {f"{number}.png": w.png(image), f"{number}.json": json.dumps(row).encode()}
    return {"source": w.archive(folder / "shard-000.tar", members)}


@writer
def an_npz_a_row(folder, images, columns):
    for number, (image, row) in enumerate(zip(images, _rows(columns), strict=True)):
        w.npz(folder / f"im{number:02}.npz", image=image, **row)
    return {"source": folder, "channels": "last"}


@writer
def files_and_csv(folder, images, columns):
    w.save(folder / "meta.csv", csv_text({"file": _files(folder, images), **columns}).encode())
    return {"source": folder}


@writer
def files_and_utf16(folder, images, columns):
    text = csv_text({"file": _files(folder, images), **columns}, "\t")
    w.save(folder / "meta.txt", text.encode("utf-16"))
    return {"source": folder}


@writer
def files_and_cp1252(folder, images, columns):
    text = csv_text({"file": _files(folder, images), **columns}, ";")
    w.save(folder / "meta.csv", text.encode("cp1252"))
    return {"source": folder}


@writer
def files_and_jsonl(folder, images, columns):
    rows = _rows({"file_name": _files(folder, images), **columns})
    w.save(folder / "metadata.jsonl", "\n".join(map(json.dumps, rows)).encode())
    return {"source": folder}


@writer
def files_and_xlsx(folder, images, columns):
    save_xlsx(folder / "meta.xlsx", Sheet1={"file": _files(folder, images), **columns})
    return {"source": folder}


@writer
def files_and_parquet(folder, images, columns):
    table = pyarrow.table({"file": _files(folder, images), **columns})
    pyarrow.parquet.write_table(table, folder / "meta.parquet")
    return {"source": folder}


@writer
def lone_csv(folder, images, columns):
    paths = [f"images/{name}" for name in _files(folder, images)]
    return {"source": w.save(folder / "meta.csv", csv_text({"path": paths, **columns}).encode())}


@writer
def dict_of_paths(folder, images, columns):
    return {"splits": {"image": _files(folder, images), **columns}, "source": folder / "images"}


@writer
def dict_of_pictures(folder, images, columns):
    return {"splits": {"image": [Image.fromarray(each[..., 0]) for each in images], **columns}}


@writer
def arrow_in_memory(folder, images, columns):
    return {"splits": _encoded(images, columns)}


@partner
def pandas(folder, images, columns):
    import pandas

    paths = [folder / "images" / name for name in _files(folder, images)]
    return {"splits": pandas.DataFrame({"path": paths, **columns})}


@partner
def polars(folder, images, columns):
    import polars

    names = _files(folder, images)
    archive = w.archive(folder / "images.zip", w.take(folder / "images", "photos/"))
    return {"splits": polars.DataFrame({"filename": names, **columns}), "source": archive}


@partner
def hugging_face(folder, images, columns):
    import datasets

    pictures = [Image.fromarray(each[..., 0]) for each in images]
    return {"splits": datasets.Dataset.from_dict({"image": pictures, **columns})}

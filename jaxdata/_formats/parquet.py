"""Parquet, as Hugging Face's hub keeps images or as a flat table. It needs pyarrow."""

import contextlib
from collections.abc import Iterator

from jaxdata._files.file import File
from jaxdata._formats.arrow_columns import ArrowFile, Columnar, using_pyarrow


class Parquet(Columnar):
    name = "parquet"
    magic = rb"PAR1"
    suffix = r" parquet$"

    @contextlib.contextmanager
    def open_file(self, file: File) -> Iterator[ArrowFile]:
        with file.open(seekable=True) as stream, using_pyarrow(file.name, "parquet") as pyarrow:
            # With a buffer, a large group of photographs is not loaded whole.
            parquet = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            yield ArrowFile(
                file.name,
                parquet.schema_arrow,
                parquet.metadata.num_rows,
                lambda title: parquet.read([title])[title].combine_chunks(),
                lambda size, titles: parquet.iter_batches(size, columns=titles),
            )

"""What formats with one array in a file share: an image file and a label file make a table."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from jaxdata._files.file import File
from jaxdata._files.scan import Entry
from jaxdata._formats.arrays import Array, Table
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.channels import as_images
from jaxdata._formats.label_arrays import labelled_table


class Paired(Format):
    files_in_part = 2
    open_array: Callable[[File], contextlib.AbstractContextManager[Array]]

    def may_hold_both(self, entry: Entry) -> bool:
        """If it may, files are paired only if one of them is named for labels."""
        return False

    @contextlib.contextmanager
    def open_images(self, file: File, options: Options) -> Iterator[Array]:
        with self.open_array(file) as array:
            yield as_images(array, options.hints.channels)

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        with contextlib.ExitStack() as stack:
            images = stack.enter_context(self.open_images(files[0], options))
            labels = {"label": stack.enter_context(self.open_array(files[1]))} if files[1:] else {}
            yield labelled_table(images, labels, options.hints)

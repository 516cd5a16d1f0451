"""What formats with one array in a file share: an image file and a label file make a table."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from jaxdata._files.file import File
from jaxdata._files.scan import Entry
from jaxdata._formats.arrays import Array
from jaxdata._formats.base import Format, Part, RecordLayout
from jaxdata._formats.table import Column, Table

Opener = Callable[[File], contextlib.AbstractContextManager[Array]]


class Paired(Format):
    """The plan has put the files in order: the images, and then any labels."""

    files_in_part = 2
    has_titles = False
    open_array: Opener

    def may_hold_both(self, entry: Entry) -> bool:
        """If it may, files are paired only if one of them is named for labels."""
        return False

    def first_opener(self, layout: RecordLayout) -> Opener:
        return self.open_array

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, layout: RecordLayout) -> Iterator[Table]:
        with contextlib.ExitStack() as stack:

            def column(title: str, file: File, opener: Opener) -> Column:
                return Column.of_array(title, file.name, lambda: stack.enter_context(opener(file)))

            columns = [column("image", files[0], self.first_opener(layout))]
            columns += [column("label", file, self.open_array) for file in files[1:]]
            yield Table(" and ".join(file.name for file in files), columns)

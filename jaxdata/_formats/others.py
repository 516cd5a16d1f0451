"""Files that are recognized but hold no rows that we read: archives, and other programs' data."""

import dataclasses

from jaxdata._formats.base import ZIP, Format

_PASS_ARRAYS = "jaxdata.create(name, {'image': images, 'label': labels})"


@dataclasses.dataclass(eq=False)
class Archive(Format):
    name: str
    magic: bytes = dataclasses.field()
    suffix: str = dataclasses.field()


@dataclasses.dataclass(eq=False)
class Foreign(Format):
    name: str
    magic: bytes = dataclasses.field()
    suffix: str = dataclasses.field()
    reader: str = ""

    @property
    def advice(self) -> str:
        return (
            f"is {self.name}, which jaxdata does not read. Read it with {self.reader}, and pass "
            f"its arrays as {_PASS_ARRAYS}"
        )


ARCHIVES = (Archive("zip", ZIP, r" zip$"), Archive("tar", rb".{257}ustar", r" (tar|tgz)$"))
RARE_IMAGE = Foreign(
    "an image in a rare format",
    rb".{4}ftyp(?:hei[cx]|mif1)|.{128}DICM|8BPS|v/1\x01",
    r" (heic|heif|dcm|nii|svg|exr|psd|tga|ico|jxl|dng|cr 2|nef)$",
    "a library for that format",
)
# Only as a table of labels is it read.
WORKBOOK = Foreign(
    "a spreadsheet",
    ZIP + rb"(?:\[Content_Types\]|docProps/|_rels/|xl/)",
    r" xls[xm]$",
    "pandas.read_excel",
)
FOREIGN = (
    Foreign(
        "an ARFF file", rb"(?i)(?:%[^\n]*\n|\s)*@relation", r" arff$", "scipy.io.arff.loadarff"
    ),
    Foreign(
        "a PyTorch file",
        rb"\x80.(?:\x95.{8})?\x8a\x0al\xfc\x9c|" + ZIP + rb"[^/]{1,200}/data\.pkl",
        r" (pt|pth)$",
        "torch.load",
    ),
    RARE_IMAGE,
    Foreign("an ArrayRecord file", b"(?!)", r" array record \d+ of \d+$", "tfds.data_source"),
    Foreign(
        "a spreadsheet in another format",
        ZIP + rb"mimetype.*spreadsheet",
        r" (xls|ods)$",
        "pandas.read_excel",
    ),
    WORKBOOK,
)

"""How image files are to be read."""

from typing import NamedTuple


class Settings(NamedTuple):
    """`SourceOptions` describes each."""

    channels: str | None = None
    fit: str | None = None
    upright: bool = True
    background: str | tuple[int, ...] | None = None
    max_value: int | None = None
    image_dtype: str | None = None
    nodata: float | None = None
    advice: str = ""  # How to get the dataset, for when these images are of another size.

    @property
    def scales_to_eight_bits(self) -> bool:
        return bool(self.fit or self.max_value)

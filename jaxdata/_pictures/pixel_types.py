"""The type that an array's pixels are stored in. Floats stay floats unless one is named."""

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._base.image_types import IMAGE_DTYPES, is_float
from jaxdata._base.questions import Question, asking, choices

_SCALES = 255, 256, 1  # Floats may be k / 255, k / 256 as in Theano's tutorials, or whole numbers.


def as_levels(values: np.ndarray, scale: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns `values × scale` as uint8, and for each value whether that has lost nothing."""
    with np.errstate(invalid="ignore", over="ignore"):
        if scale == 1:
            levels = values.astype(np.uint8)
            return levels, levels == values
        scaled = values.astype(np.float32) * scale
        levels = np.rint(scaled).astype(np.uint8)
        # Text with four decimals, and float16, round k / 255 by this much.
        slack = 0.07 if values.dtype == np.float16 else 0.02
        return levels, np.where(levels, np.abs(scaled - levels) <= slack, values == 0)


def own_dtype(dtype: np.dtype) -> str | None:
    """Returns the type that keeps an array's values as they are, if there is one."""
    if dtype.name in IMAGE_DTYPES:
        return dtype.name
    return "float32" if is_float(dtype) else None


class PixelType:
    """Takes a dataset's blocks of images to one type. The first block decides what is left open.

    Attributes:
        dtype: The type to store, or None until the first block has been seen.
    """

    def __init__(self, dtype: str | None) -> None:
        self.dtype = dtype
        self._scale: int | None = None  # Of floats, once they have shown a pixel that is not black.

    def __call__(self, name: str, values: np.ndarray) -> np.ndarray:
        if self.dtype is None:
            self.dtype = own_dtype(values.dtype) or "uint8"
        if values.dtype == self.dtype:
            return values
        pixels = self._levels(values) if self.dtype == "uint8" else self._cast(values)
        if pixels is None:
            raise self._misfit(name, values)
        return pixels

    def _scales_for(self, values: np.ndarray) -> tuple[int, ...]:
        if not is_float(values.dtype):
            return (1,)
        return (self._scale,) if self._scale else _SCALES

    def _levels(self, values: np.ndarray) -> np.ndarray | None:
        for scale in self._scales_for(values):
            levels, is_exact = as_levels(values, scale)
            if is_exact.all():
                if levels.any() and is_float(values.dtype):
                    self._scale = scale
                return levels
        return None

    def _cast(self, values: np.ndarray) -> np.ndarray | None:
        """A float that overflows becomes infinite, which the store refuses by its row."""
        with np.errstate(invalid="ignore", over="ignore"):
            pixels = values.astype(self.dtype)
        return pixels if is_float(self.dtype) or (pixels == values).all() else None

    def _misfit(self, name: str, values: np.ndarray) -> DataError:
        dtype = own_dtype(values.dtype) or "float32"
        cause = f"{name} holds values that {self.dtype} cannot."
        if self.dtype == "uint8":
            is_exact = as_levels(values, self._scales_for(values)[-1])[1]
            cause = (
                f"{name} holds the pixel value {values[~is_exact][0]}, but uint8 pixels are whole "
                "numbers from 0 to 255, or all are those divided by 255. Use a copy that has not "
                "been scaled or normalized otherwise."
            )
        remedy = f"To store the values as they are, pass create image_dtype={dtype!r}"
        return asking(Question(f"{cause} {remedy} (--image_dtype).", choices("image_dtype", dtype)))

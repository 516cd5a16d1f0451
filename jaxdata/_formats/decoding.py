"""From the bytes of one image file to its pixels, resized if that is asked for.

Worker processes run this file by its path. It imports Pillow and nothing of jaxdata's, so that each
starts at once, stays small, and never runs the user's script again.
"""

import contextlib
import io
import pickle
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from PIL import ExifTags, Image, ImageOps

MAX_PIXELS = 1 << 27  # In a photograph, at any stage of resizing it.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")

Span = tuple[str, int, int]  # A path, and the start and the length of some bytes in that file.
# OK and pixels, or a fault and its cause; remarks; and the highest value of a 16-bit image.
Outcome = tuple[str, bytes | str, list[str], int]
OK, BROKEN, MISFIT = "ok", "broken", "misfit"  # A misfit is sound, but unlike the dataset's others.
SEVERAL_FRAMES = "has several pages or frames. Save each as an image of its own"


class Target(NamedTuple):
    """What each image is to become."""

    height: int
    width: int
    channels: int
    fit: str | None = None  # None takes only images of this size.
    upright: bool = True
    advice: str = ""  # For an image of another size.
    background: str | tuple[int, ...] | None = None  # The colour that shows through transparency.
    max_value: int | None = None  # The value that is white, in an image of 16 bits.


class Fault(Exception):
    """Its arguments are BROKEN or MISFIT, and the rest of a sentence about the file."""


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Fault(
            BROKEN, f"is past the limit for pixels: {width * height:,} against {MAX_PIXELS:,}"
        )


def _central(image: Image.Image, side: int) -> Image.Image:
    left = (image.width - side) // 2
    top = (image.height - side) // 2
    return image.crop((left, top, left + side, top + side))


def _crop(image: Image.Image, side: int) -> Image.Image:
    return _central(image, min(image.size)).resize((side, side), Image.Resampling.LANCZOS)


def _squash(image: Image.Image, side: int) -> Image.Image:
    return image.resize((side, side), Image.Resampling.BOX)


def _adm(image: Image.Image, side: int) -> Image.Image:
    while min(image.size) >= 2 * side:
        image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
    scale = side / min(image.size)
    size = round(image.width * scale), round(image.height * scale)
    _check_size(*size)
    return _central(image.resize(size, Image.Resampling.BICUBIC), side)


FITS: dict[str, Callable[[Image.Image, int], Image.Image]] = {
    "crop": _crop,
    "squash": _squash,
    "adm": _adm,
}


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            _check_size(*image.size)
            yield image
    except Image.UnidentifiedImageError as error:
        raise Fault(BROKEN, "is cut short or is not an image") from error
    except Image.DecompressionBombError as error:
        raise Fault(BROKEN, f"is past the limit for pixels ({error})") from error
    except Fault:
        raise
    except Exception as error:  # Pillow has no one class for a malformed file.
        raise Fault(BROKEN, f"is cut short or is not an image ({error})") from error


def turn_upright(image: Image.Image) -> bool:
    """Turns an image as its EXIF orientation asks, and returns whether it did."""
    orientation = None
    with contextlib.suppress(Exception):  # The pixels of a file with damaged EXIF data are sound.
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    turned = orientation in range(2, 9)
    if turned:
        ImageOps.exif_transpose(image, in_place=True)
    return turned


def _raw_mode(tile: Any) -> str:
    mode = tile.args[0] if isinstance(tile.args, tuple) else tile.args
    return mode if isinstance(mode, str) else ""


def _low_bytes(data: bytes) -> Image.Image:
    """Pillow keeps only the high bytes of 16-bit colour. In the other byte order, it is the low."""
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    for at, tile in enumerate(image.tile):
        mode = _raw_mode(tile)
        is_big_endian = mode.endswith("B") or (mode.endswith("N") and sys.byteorder == "big")
        swapped = mode[:-1] + ("L" if is_big_endian else "B")
        args = (swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped
        image.tile[at] = tile._replace(args=args)
    return image


def _to_eight_bits(data: bytes, image: Image.Image, target: Target) -> tuple[Image.Image, int]:
    """Returns a 16-bit image scaled to 8 bits, and its highest value. Pillow would clip or cut."""
    import numpy as np  # Few workers need it.

    values = np.asarray(image).astype(np.uint32)
    if values.ndim == 3:
        values = values << 8 | np.asarray(_low_bytes(data))
    elif not (target.fit or target.max_value):
        raise Fault(
            MISFIT,
            "has more than 8 bits per channel, where this dataset has 8. To scale it, name "
            "the value that is white, as max_value= (--max_value): 4095 for 12 bits, or 65535 for "
            "16.",
        )
    colours = values[..., :3] if values.ndim == 3 else values
    peak = int(colours.max())
    white = target.max_value or 2**16 - 1
    if peak > white:
        raise Fault(MISFIT, f"holds the value {peak}, which is above max_value={white}.")
    scaled = (values >> 8).astype(np.uint8)
    scaled[..., : colours.shape[-1]] = colours * 256 // (white + 1)
    result = Image.fromarray(scaled).convert(image.mode if values.ndim == 3 else "L")
    result.info = {key: image.info[key] for key in ("exif",) if key in image.info}
    return result, 0 if target.max_value else peak


def _on_background(image: Image.Image, target: Target, notes: list[str]) -> Image.Image:
    """Returns an RGBA image as RGB, with the background showing through its transparency."""
    alpha = image.getchannel("A")
    if alpha.getextrema() == (255, 255):
        return image.convert("RGB")
    background = target.background or "white"
    if target.background is None and _is_light_ink(image):
        background = "black"
    notes.append(f"Laid on {background}, as they are transparent (see background=)")
    return Image.composite(image.convert("RGB"), Image.new("RGB", image.size, background), alpha)


def _is_light_ink(image: Image.Image) -> bool:
    """Returns whether an RGBA image is one light colour on transparency, which white would hide."""
    colours = {rgba[:3] for _, rgba in image.getcolors(512) or () if rgba[3]}  # type: ignore[index]
    return len(colours) == 1 and sum(colours.pop()) >= 3 * 128


def _loaded(data: bytes, image: Image.Image, target: Target) -> tuple[Image.Image, int]:
    """Returns the one picture in a file with 8 bits a channel, and its peak if it had 16."""
    # A camera's MPO is a photograph and its previews.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise Fault(BROKEN, SEVERAL_FRAMES)
    tiles = getattr(image, "tile", ())
    is_deep_colour = any(re.fullmatch(r"RGB[AX]?;16[BLN]", _raw_mode(tile)) for tile in tiles)
    image.load()  # Before its EXIF data, which may load it too, but without a word of any fault.
    if (
        is_deep_colour
        or image.mode.startswith("I;16")
        or (image.mode, image.format) == ("I", "PPM")
    ):
        return _to_eight_bits(data, image, target)
    if image.mode in ("I", "F"):
        raise Fault(BROKEN, "has 32-bit or signed pixels, whose range is unknown")
    return image, 0


def pixels_of(image: Image.Image, target: Target, notes: list[str]) -> bytes:
    """Returns an 8-bit image as the target has it, and adds to `notes` what was done to it."""
    if target.upright and turn_upright(image):
        notes.append("Turned upright by their EXIF orientation (see upright=)")
    if not target.fit and (image.height, image.width) != target[:2]:
        raise Fault(
            MISFIT,
            f"is {image.height}×{image.width} pixels (height × width), not {target.height}×"
            f"{target.width}. All of a dataset's images must have one size. "
            + (target.advice or "Give create size=64, or --size 64, to resize them."),
        )
    if image.mode not in ("L", "RGB") or image.has_transparency_data:
        image = _on_background(image.convert("RGBA"), target, notes)
    if target.fit:  # Channels are resized apart, so a grey image may become RGB afterwards.
        image = FITS[target.fit](image, target.width)
    if target.channels == 1 and image.mode == "RGB":
        colour = image
        image = image.getchannel(0)
        if colour.tobytes() != image.convert("RGB").tobytes():
            raise Fault(
                MISFIT, "is in colour, but this dataset's images are grey. Check the source."
            )
    return (image if target.channels == 1 else image.convert("RGB")).tobytes()


def _read(path: str, start: int, length: int) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        file.seek(start)
        return file.read(length)
    return b""  # It counts as broken, so the main process reads it again and says why.


def _outcome(file: bytes | Span, target: Target) -> Outcome:
    notes: list[str] = []
    data = file if isinstance(file, bytes) else _read(*file)
    try:
        with opened(data) as stored:
            image, peak = _loaded(data, stored, target)
            return OK, pixels_of(image, target, notes), notes, peak
    except Fault as fault:
        return fault.args[0], fault.args[1], [], 0


def decode(files: Sequence[bytes | Span], target: Sequence) -> list[Outcome]:
    """`target` and the result are plain values, so that they can pass between processes."""
    with warnings.catch_warnings(action="ignore"):  # Pillow's, of odd EXIF data and large images.
        return [_outcome(file, Target(*target)) for file in files]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process.
    with contextlib.suppress(EOFError, BrokenPipeError):  # It has ended.
        while True:
            pickle.dump(decode(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()

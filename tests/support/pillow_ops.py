"""What each function of `jaxdata.ops` means, in Pillow's own terms."""

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps


def _hue(image, shift):
    if image.mode == "L":
        return image
    hue, *rest = image.convert("HSV").split()
    hue = hue.point(lambda level: (level + int(shift * 255)) % 256)
    return Image.merge("HSV", (hue, *rest)).convert("RGB")


def _options(image, method="nearest", fill=0):
    fill = (fill,) * len(image.mode) if isinstance(fill, int) else fill
    return {"resample": Image.Resampling[method.upper()], "fillcolor": fill}


def affine(image, coefficients, *options):
    return image.transform(image.size, Image.AFFINE, coefficients, **_options(image, *options))


def _resize(image, size, method):
    """Pillow 13 may take the height first, which earlier versions never did."""
    for each in ((size[1], image.height), size[::-1]):
        image = image.resize(each, Image.Resampling[method.upper()])
    return image


def _enhance(kind):
    return lambda image, factor: kind(image).enhance(factor)


PILLOW = {
    "identity": lambda image: image,
    "invert": ImageOps.invert,
    "posterize": lambda image, bits: ImageOps.posterize(image, int(bits)),
    "solarize": ImageOps.solarize,
    "autocontrast": ImageOps.autocontrast,
    "equalize": ImageOps.equalize,
    "grayscale": lambda image: image.convert("L").convert(image.mode),
    "brightness": _enhance(ImageEnhance.Brightness),
    "color": _enhance(ImageEnhance.Color),
    "contrast": _enhance(ImageEnhance.Contrast),
    "sharpness": _enhance(ImageEnhance.Sharpness),
    "hue": _hue,
    "blur": lambda image, sigma: image.filter(ImageFilter.GaussianBlur(float(sigma))),
    "shear_x": lambda image, by, *rest: affine(image, (1, by, 0, 0, 1, 0), *rest),
    "shear_y": lambda image, by, *rest: affine(image, (1, 0, 0, by, 1, 0), *rest),
    "translate_x": lambda image, by, *rest: affine(image, (1, 0, by, 0, 1, 0), *rest),
    "translate_y": lambda image, by, *rest: affine(image, (1, 0, 0, 0, 1, by), *rest),
    "rotate": lambda image, by, *rest: image.rotate(by, **_options(image, *rest)),
    "resize": _resize,
}


def pillow(name, array, *arguments):
    """One of those, or any function of a Pillow image, on a uint8 array [H, W, C]."""
    image = Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array)
    return np.atleast_3d(PILLOW.get(name, name)(image, *arguments))

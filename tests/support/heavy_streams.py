"""Streams that pin the draws and pixels of the steps that `streams.py` does not cover."""

import jaxdata as j

CASES = {
    "policies": {
        "augment": [
            j.Views(
                rand=[j.RandAugment(2, 12, fill=(1, 2, 3), p=0.9, magnitude_std=2)],
                trivial=[j.TrivialAugment(interpolation="bilinear")],
                auto=[j.AutoAugment("svhn")],
            )
        ]
    },
    "geometry": {
        "augment": [
            j.Pad((1, 2), 9),
            j.Flip(alternate=True),
            j.Affine(30, (0.2, 0.1), (0.8, 1.2), (-5, 5, -9, 9), "bicubic"),
            j.RandomResizedCrop((9, 11), interpolation="bicubic"),
            j.Resize(7),
            j.CenterCrop(6),
        ]
    },
    "colour": {
        "augment": [
            j.Maybe(0.8, j.ColorJitter(0.4, 0.4, 0.4, 0.1)),
            j.OneOf(j.Blur(), j.Solarize(200), [j.Grayscale(), j.Cutout(3, (1, 2, 3))]),
        ],
        "transform": [j.Erase(value=7)],
        "normalize": "dequantize_symmetric",
    },
    "blocks": {"sampler": j.Blocks(7, 5)},
}
DIGESTS = {
    "policies": "9261226f01fd6246",
    "geometry": "52b47a332995d176",
    "colour": "65a7618f20398f95",
    "blocks": "6c5db66c4ddf23ba",
}

"""Omniglot. Its splits share no class, and are numbered one after the other."""

import dataclasses
import functools

import numpy as np

from jaxdata._catalog.common import IMAGES
from jaxdata._catalog.spec import DatasetSpec, SplitSpec, Taxonomy
from jaxdata._files.download import Download

_GITHUB = (
    # From torchvision 0.29's omniglot.py.
    "https://raw.githubusercontent.com/brendenlake/omniglot/master/python/",
    # From TensorFlow Datasets' checksums for `omniglot`.
    "https://github.com/brendenlake/omniglot/raw/master/python/",
    # A commit of the same repository that another project downloads with the same SHA-256.
    "https://raw.githubusercontent.com/brendenlake/omniglot/"
    "057f034baf2ecb8530bc5710e5a23584d2a519cc/python/",
)
# How many characters each alphabet has.
_BACKGROUND = {
    "Alphabet_of_the_Magi": 20, "Anglo-Saxon_Futhorc": 29, "Arcadian": 26, "Armenian": 41,
    "Asomtavruli_(Georgian)": 40, "Balinese": 24, "Bengali": 46,
    "Blackfoot_(Canadian_Aboriginal_Syllabics)": 14, "Braille": 26, "Burmese_(Myanmar)": 34,
    "Cyrillic": 33, "Early_Aramaic": 22, "Futurama": 26, "Grantha": 43, "Greek": 24, "Gujarati": 48,
    "Hebrew": 22, "Inuktitut_(Canadian_Aboriginal_Syllabics)": 16, "Japanese_(hiragana)": 52,
    "Japanese_(katakana)": 47, "Korean": 40, "Latin": 26, "Malay_(Jawi_-_Arabic)": 40,
    "Mkhedruli_(Georgian)": 41, "N_Ko": 33, "Ojibwe_(Canadian_Aboriginal_Syllabics)": 14,
    "Sanskrit": 42, "Syriac_(Estrangelo)": 23, "Tagalog": 17, "Tifinagh": 55,
}  # fmt: skip
_EVALUATION = {
    "Angelic": 20, "Atemayar_Qelisayer": 26, "Atlantean": 26, "Aurek-Besh": 26, "Avesta": 26,
    "Ge_ez": 26, "Glagolitic": 45, "Gurmukhi": 45, "Kannada": 41, "Keble": 26, "Malayalam": 47,
    "Manipuri": 40, "Mongolian": 30, "Old_Church_Slavonic_(Cyrillic)": 45, "Oriya": 46,
    "Sylheti": 28, "Syriac_(Serto)": 23, "Tengwar": 25, "Tibetan": 42, "ULOG": 26,
}  # fmt: skip


@functools.cache
def _classes() -> Taxonomy:
    sizes = _BACKGROUND | _EVALUATION
    names = tuple(f"{name}/character{n + 1:02}" for name in sizes for n in range(sizes[name]))
    alphabet = np.repeat(np.arange(len(sizes), dtype=np.int32), list(sizes.values()))
    return Taxonomy({"label": names, "alphabet": tuple(sizes)}, {"alphabet": alphabet})


OMNIGLOT = DatasetSpec(
    name="omniglot",
    aliases=("images_background", "images_evaluation"),
    image_shape=(105, 105, 1),
    splits={
        "train": SplitSpec(19280, [Download("images_background.zip", 9464212,
            "ad41ab679c8b5d90b271ef46be6987cc81211774a695c29dcc5367b2b26ee640", _GITHUB)]),
        "test": SplitSpec(13180, [Download("images_evaluation.zip", 6462886,
            "1f61a8f3366785b057fc117d9228e78a16e3d976c8953b2a10fcc74cf0609cee", _GITHUB)]),
    },
    editions=[dataclasses.replace(
        IMAGES, class_levels=2, example="images_background/<alphabet>/character01/*.png")],
    split_paths={"train": r"images.?background", "test": r"images.?evaluation"},
    namesakes={r"background.?small": "belongs to one of the small subsets, which are not served"},
    classes=_classes,
    terms="MIT; Brenden Lake.",
    citation="Lake, Salakhutdinov and Tenenbaum (2015). Human-level concept learning through "
    "probabilistic program induction.",
)  # fmt: skip

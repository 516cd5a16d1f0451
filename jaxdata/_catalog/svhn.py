"""The cropped digits of SVHN."""

import string

from jaxdata._catalog.common import IMAGES, PARQUET, REPACKED, tfds
from jaxdata._catalog.spec import DatasetSpec, Edition, SplitSpec
from jaxdata._files.download import Download

# From torchvision 0.29's svhn.py.
_STANFORD = "http://ufldl.stanford.edu/housenumbers/"
# From PyKale's test data script, which checks torchvision's MD5 of the train and test files.
_HUB = (
    "https://huggingface.co/datasets/darcook/DCPV-Artifacts/resolve/"
    "5a7debc5ed720cfc6bb0cfa01706a4de9bdad436/data/svhn/"
)
# From the same script. Another project reports the same SHA-256 for the extra file here.
_UCSD = "https://cseweb.ucsd.edu/~weijian/static/datasets/svhn/"
_SVHN = (_STANFORD, _HUB, _UCSD)
_MATLAB = Edition(
    "matlab",
    name="MATLAB",
    files={split: f"{split}_32x32.mat" for split in ("train", "test", "extra")},
    image_key="X",
    zero_label=10,
    telling=True,
)

SVHN = DatasetSpec(
    name="svhn",
    image_shape=(32, 32, 3),
    splits={
        "train": SplitSpec(73257, (Download("train_32x32.mat", 182040794,
            "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8", _SVHN),)),
        "test": SplitSpec(26032, (Download("test_32x32.mat", 64275384,
            "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b", _SVHN),)),
        "extra": SplitSpec(531131, (Download("extra_32x32.mat", 1329278602,
            "a133a4beb38a00fcdda90c9489e0c04f900b660ce8a316a5e854838379a71eb3",
            (_STANFORD, _UCSD)),), optional=True),
    },
    editions=(_MATLAB, PARQUET, IMAGES, *REPACKED, tfds("svhn_cropped")),
    classes=tuple(string.digits),
    terms="Non-commercial use only.",
    citation="Netzer, Wang, Coates, Bissacco, Wu and Ng (2011). Reading digits in natural images "
    "with unsupervised feature learning.",
)  # fmt: skip

SPECS = (SVHN,)

"""The twelve 2-D sets of MedMNIST, at 28 pixels and, as in `pathmnist_64`, at larger sizes."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from jaxdata._catalog.common import KERAS, NPZ, NPZ_PAIRS
from jaxdata._catalog.spec import DatasetSpec, SplitSpec, Taxonomy
from jaxdata._files.download import Download
from jaxdata._formats.arrays import MULTILABEL_FIELD

# From the MedMNIST repository's info.py, version 3.
_ZENODO = "https://zenodo.org/records/10519652/files/"
# A copy on Hugging Face, for the files that other projects download from it with the same MD5.
_HUB = "https://huggingface.co/datasets/albertvillanova/medmnist-v2/resolve/"
_COPIES = {
    "breastmnist": [f"{_HUB}main/data/"],
    "pathmnist": [f"{_HUB}main/data/"],
    "pneumoniamnist": [f"{_HUB}f6dd981c7400b3e3738bde12ff948b7cc8f0d623/data/"],
}
_ORGANS = ("bladder", "femur-left", "femur-right", "heart", "kidney-left", "kidney-right", "liver",
           "lung-left", "lung-right", "pancreas", "spleen")  # fmt: skip


def _findings() -> Taxonomy:
    names = ("atelectasis", "cardiomegaly", "effusion", "infiltration", "mass", "nodule",
             "pneumonia", "pneumothorax", "consolidation", "edema", "emphysema", "fibrosis",
             "pleural", "hernia")  # fmt: skip
    return Taxonomy({MULTILABEL_FIELD: names})


def _sizes(
    name: str,
    channels: int,
    rows: tuple[int, int, int],
    classes: Sequence[str] | Callable[[], Taxonomy],
    md5s: str,
    licence: str = "CC BY 4.0",
    label_flags: int = 0,
) -> Iterator[DatasetSpec]:
    for side, md5 in zip((28, 64, 128, 224), md5s.split(), strict=True):
        sized = name if side == 28 else f"{name}_{side}"
        file = Download(f"{sized}.npz", mirrors=[_ZENODO, *_COPIES.get(sized, ())], md5=md5)
        published = dataclasses.replace(KERAS, name="MedMNIST npz", example=file.file)
        yield DatasetSpec(
            name=sized,
            aliases=("medmnist", f"{name}_{side}"),
            image_shape=(side, side, channels),
            splits={
                split: SplitSpec(count, [file])
                for split, count in zip(("train", "val", "test"), rows, strict=True)
            },
            editions=[
                dataclasses.replace(each, label_flags=label_flags)
                for each in (published, NPZ, NPZ_PAIRS)
            ],
            classes=classes,
            terms=f"{licence}. Not for clinical use.",
            citation="Yang, Shi, Wei, Liu, Zhao, Ke, Pfister and Ni (2023). MedMNIST v2: a "
            "large-scale lightweight benchmark for 2D and 3D biomedical image classification.",
            larger_than=None if side == 28 else name,
        )


SPECS = (
    *_sizes(
        "pathmnist", 3, (89996, 10004, 7180),
        ("adipose", "background", "debris", "lymphocytes", "mucus", "smooth muscle",
         "normal colon mucosa", "cancer-associated stroma",
         "colorectal adenocarcinoma epithelium"),
        "a8b06965200029087d5bd730944a56c1 55aa9c1e0525abe5a6b9d8343a507616 "
        "ac42d08fb904d92c244187169d1fd1d9 2c51a510bcdc9cf8ddb2af93af1eadec",
    ),
    *_sizes(
        "chestmnist", 1, (78468, 11219, 22433),
        _findings,
        "02c8a6516a18b556561a56cbdd36c4a8 9de6cd0b934ebb5b7426cfba5efbae16 "
        "db107e5590b27930b62dbaf558aebee3 45bd33e6f06c3e8cdb481c74a89152aa", label_flags=14,
    ),
    *_sizes(
        "dermamnist", 3, (7007, 1003, 2005),
        ("actinic keratoses and intraepithelial carcinoma", "basal cell carcinoma",
         "benign keratosis-like lesions", "dermatofibroma", "melanoma", "melanocytic nevi",
         "vascular lesions"),
        "0744692d530f8e62ec473284d019b0c7 b70a2f5635c6199aeaa28c31d7202e1f "
        "2defd784463fa5243564e855ed717de1 8974907d8e169bef5f5b96bc506ae45d",
        licence="CC BY-NC 4.0",
    ),
    *_sizes(
        "octmnist", 1, (97477, 10832, 1000),
        ("choroidal neovascularization", "diabetic macular edema", "drusen", "normal"),
        "c68d92d5b585d8d81f7112f81e2d0842 e229e9440236b774d9f0dfef9d07bdaf "
        "0a97e76651ace45c5d943ee3f65b63ae abc493b6d529d5de7569faaef2773ba3",
    ),
    *_sizes(
        "pneumoniamnist", 1, (4708, 524, 624),
        ("normal", "pneumonia"),
        "28209eda62fecd6e6a2d98b1501bb15f 8f4eceb4ccffa70c672198ea285246c6 "
        "05b46931834c231683c68f40c47b2971 d6a3c71de1b945ea11211b03746c1fe1",
    ),
    *_sizes(
        "retinamnist", 3, (1080, 120, 400),
        ("0", "1", "2", "3", "4"),
        "bd4c0672f1bba3e3a89f0e4e876791e4 afda852cc34dcda56f86ad2b2457dbcc "
        "e48e916a24454daf90583d4e6efb1a18 eae7e3b6f3fcbda4ae613ebdcbe35348",
    ),
    *_sizes(
        "breastmnist", 1, (546, 78, 156),
        ("malignant", "normal or benign"),
        "750601b1f35ba3300ea97c75c52ff8f6 742edef2a1fd1524b2efff4bd7ba9364 "
        "363e4b3f8d712e9b5de15470a2aaadf1 b56378a6eefa9fed602bb16d192d4c8b",
    ),
    *_sizes(
        "bloodmnist", 3, (11959, 1712, 3421),
        ("basophil", "eosinophil", "erythroblast", "immature granulocytes", "lymphocyte",
         "monocyte", "neutrophil", "platelet"),
        "7053d0359d879ad8a5505303e11de1dc 2b94928a2ae4916078ca51e05b6b800b "
        "adace1e0ed228fccda1f39692059dd4c b718ff6835fcbdb22ba9eacccd7b2601",
    ),
    *_sizes(
        "tissuemnist", 1, (165466, 23640, 47280),
        ("collecting duct or connecting tubule", "distal convoluted tubule",
         "glomerular endothelial cells", "interstitial endothelial cells", "leukocytes",
         "podocytes", "proximal tubule segments", "thick ascending limb"),
        "ebe78ee8b05294063de985d821c1c34b 123ece2eba09d0aa5d698fda57103344 "
        "61b955355d7425a89687b06cca3ce0c2 b077128c4a949f0a4eb01517f9037b9c",
    ),
    *_sizes(
        "organamnist", 1, (34561, 6491, 17778),
        _ORGANS,
        "68e3f8846a6bd62f0c9bf841c0d9eacc 2dcccc29b88e6da5a01161ef20cda288 "
        "eeae80d0a227a8d099027e1b3cfd3b60 50747347e05c87dd3aaf92c49f9f3170",
    ),
    *_sizes(
        "organcmnist", 1, (12975, 2392, 8216),
        _ORGANS,
        "b9ceb9546e10131b32923c5bbeaea2b1 3ce34a8724ea6f548e6db4744d03b6a9 "
        "773c1f009daa3fe5d9a2a201b2a7ed94 050f5e875dc056f6768abf94ec9995d1",
    ),
    *_sizes(
        "organsmnist", 1, (13932, 2452, 8827),
        _ORGANS,
        "9ab87b696fb54e2a387ebe992d6ed5f1 53a6d115339d874c25e309a994ff46d3 "
        "ded0c5fa01a95dc4978b956f613e9b8e b354719e553fbbb2513d5533f52a4cb1",
    ),
)  # fmt: skip

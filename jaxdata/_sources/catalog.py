"""The datasets that jaxdata knows. A new one is an entry here, never a branch on its name."""

import functools
import re
import string
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from jaxdata._sources import editions as e
from jaxdata._sources.spec import Classes, DatasetSpec, Remote, SplitSpec, packaged

_KERAS = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
_TORONTO = "https://www.cs.toronto.edu/~kriz/"
_MNIST = (
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://raw.githubusercontent.com/fgnt/mnist/master/",
)
_FASHION = (
    _KERAS,
    "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)
_KMNIST = ("http://codh.rois.ac.jp/kmnist/dataset/kmnist/",)
_SVHN = ("http://ufldl.stanford.edu/housenumbers/",)
_ANY = (e.TORCH_CACHE, e.KERAS, e.NPZ_PAIRS, e.NPZ, e.PARQUET)
_GREY = (e.IDX, *_ANY, e.CSV, e.FOLDERS)
_CIFAR = (e.CIFAR_PICKLE, e.CIFAR_MATLAB, e.CIFAR_T7, *_ANY, e.FOLDERS)


def _named(names: Iterable[str]) -> Callable[[], Classes]:
    return functools.partial(Classes, {"label": tuple(names)})


def _grouped(file: str) -> tuple[tuple[str, ...], np.ndarray, tuple[str, ...]]:
    """For a file of "key name" lines: the keys, the rank of each among them, and the names."""
    lines = Path(packaged(file)).read_text("utf-8").splitlines()
    keys, names = zip(*(line.split(" ", 1) for line in lines if line[0] != "#"), strict=True)
    return keys, np.unique(keys, return_inverse=True)[1].astype(np.int32), names


@functools.cache
def _cifar100_classes() -> Classes:
    groups, coarse, names = _grouped("cifar100.txt")
    return Classes(
        {"label": names, "coarse_label": tuple(sorted(set(groups)))}, {"coarse_label": coarse}
    )


@functools.cache
def _imagenet_classes() -> Classes:
    wnids, ranks, names = _grouped("imagenet.txt")
    in_order = tuple(names[label] for label in np.argsort(ranks))
    return Classes({"label": names, "sorted_label": in_order}, {"sorted_label": ranks}, wnids)


def _idx(
    prefix: str, mirrors: tuple[str, ...], images: tuple[int, str], labels: tuple[int, str]
) -> tuple[Remote, ...]:
    return (
        Remote(f"{prefix}-images-idx3-ubyte.gz", *images, mirrors),
        Remote(f"{prefix}-labels-idx1-ubyte.gz", *labels, mirrors),
    )


MNIST = DatasetSpec(
    name="mnist",
    image_shape=(28, 28, 1),
    splits={
        "train": SplitSpec(
            60000,
            _idx("train", _MNIST,
                (9912422, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
                (28881, "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c")),
            ("741c988805d008ac6e4c904b69001ba184c24b2c540a4ef403f4c71b676cf757",
             "ba2e26c82ab7a46fbcd5ec6de8eee4d541cf3829f5050669177da23b515defeb"),
            "5041921314",
        ),
        "test": SplitSpec(
            10000,
            _idx("t10k", _MNIST,
                (1648877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
                (4542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6")),
            ("6d87418db22cc8025d05968bec9bd5c3932904b23485740db143a061a2c9d161",
             "52aa149c856ca033d02e1d2e5cc61033b4c56ed4a56f0edc328206a178c42126"),
            "7210414959",
        ),
    },
    editions=_GREY,
    classes=_named(string.digits),
    terms="CC BY-SA 3.0, according to Keras; Yann LeCun and Corinna Cortes.",
    citation="LeCun, Bottou, Bengio and Haffner (1998). Gradient-based learning applied to "
    "document recognition.",
)  # fmt: skip

FASHION_MNIST = DatasetSpec(
    name="fashion_mnist",
    image_shape=(28, 28, 1),
    splits={
        "train": SplitSpec(
            60000,
            _idx("train", _FASHION,
                (26421880, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"),
                (29515, "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845")),
            ("2e487a6c89124f78f2d7521542223cafe96f7123c3ca13d447772ac6ecbb3012",
             "d69b1d6e0b8064974aa5aecc2786f961b8b2be829ee3a39dd8989efee46cad5a"),
            "9003027255",
        ),
        "test": SplitSpec(
            10000,
            _idx("t10k", _FASHION,
                (4422102, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"),
                (5148, "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5")),
            ("c867c93ff95360594e8ec3287995350b824dd110b11595c0e13d5423f621867a",
             "53fdd09ed9cbcd893df0e3b0af7802f2d62457de11c87273d4b4186f4992a40c"),
            "9211614657",
        ),
    },
    editions=_GREY,
    classes=_named(("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt",
                    "Sneaker", "Bag", "Ankle boot")),
    terms="MIT; Zalando SE.",
    citation="Xiao, Rasul and Vollgraf (2017). Fashion-MNIST: a novel image dataset for "
    "benchmarking machine learning algorithms.",
)  # fmt: skip

FASHION_SAMPLE = DatasetSpec(
    name="fashion_sample",
    image_shape=(28, 28, 1),
    splits={
        "train": SplitSpec(2000, digests=(
            "6c59094797e4bc9e7232843d7bf5085c15b67423354dab959246e3e5faa16517",
            "8d3f4ce28d62927bd92c6066b4b789c5fb9cb59ec27fe9f32fd35fba2df4f64c")),
        "test": SplitSpec(500, digests=(
            "8290027af94aca7e3fc849f33dfc396c78f36427f84a8cde695ad92490d3e4f1",
            "e8e5614ec04a1aa6f872e5b5d4b222a3eadc5d65cefa97633d89442679e826aa")),
    },
    editions=_GREY,
    classes=FASHION_MNIST.classes,
    terms=FASHION_MNIST.terms,
    citation=FASHION_MNIST.citation,
    part_of="fashion_mnist",
)  # fmt: skip

KMNIST = DatasetSpec(
    name="kmnist",
    image_shape=(28, 28, 1),
    splits={
        "train": SplitSpec(
            60000,
            _idx("train", _KMNIST,
                (18165135, "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4"),
                (29497, "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17")),
        ),
        "test": SplitSpec(
            10000,
            _idx("t10k", _KMNIST,
                (3041136, "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5"),
                (5120, "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c")),
            ("dc10e73c6e83fb3fb3586eafece217ab6602e7825fa7d49399359bde3fc66f07",
             "e8b3f403e9b8ea7b3e678b17114cc63dfa4a04e7c1da3eca897cc43196ce11ce"),
            "2938338325",
        ),
    },
    editions=_GREY,
    classes=_named(("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo")),
    terms="CC BY-SA 4.0; CODH, from the Kuzushiji Dataset of NIJL and others.",
    citation="Clanuwat, Bober-Irizar, Kitamoto, Lamb, Yamamoto and Ha (2018). Deep learning for "
    "classical Japanese literature.",
)  # fmt: skip


def _emnist(
    variant: str, train: int, test: int, names: str, edition: e.Edition = e.EMNIST
) -> DatasetSpec:
    sha256 = "fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e"
    remote = Remote(
        "gzip.zip", 561753746, sha256, ("https://biometrics.nist.gov/cs_links/EMNIST/",)
    )
    return DatasetSpec(
        name=f"emnist_{variant}",
        image_shape=(28, 28, 1),
        splits={"train": SplitSpec(train, (remote,)), "test": SplitSpec(test, (remote,))},
        editions=(edition,),
        classes=_named(names),
        terms="No licence is stated; cite the authors.",
        citation="Cohen, Afshar, Tapson and van Schaik (2017). EMNIST: an extension of MNIST to "
        "handwritten letters.",
    )


_CIFAR10 = (Remote("cifar-10-python.tar.gz", 170498071,
                   "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
                   (_KERAS, _TORONTO)),)  # fmt: skip
_CIFAR100 = (Remote("cifar-100-python.tar.gz", 169001437,
                    "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
                    (_KERAS, _TORONTO)),)  # fmt: skip

CIFAR10 = DatasetSpec(
    name="cifar10",
    image_shape=(32, 32, 3),
    splits={
        "train": SplitSpec(
            50000, _CIFAR10,
            ("47af8b02cfcfb6cdf3dbbd1969ad7f1b70f4413f6f80f437b020ee4e5bc8304a",
             "1431253c7e60f5a2b7e2531aeca20b26a5e5951dcc4977b9c457ebfc43aedb75"),
            "6994112783",
        ),
        "test": SplitSpec(
            10000, _CIFAR10,
            ("f9b1e2130bab680db56eb06d886f7f1ad0f1183907ceff4659d1735c890f5b04",
             "46759f9470c7bc483fc69c725b42c97033013de7690e19b600cf30381a76b9e5"),
            "3880661631",
        ),
    },
    editions=(e.CIFAR10_BINARY, *_CIFAR),
    classes=_named(("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse",
                    "ship", "truck")),
    terms="No licence is stated; cite the author.",
    citation="Krizhevsky (2009). Learning multiple layers of features from tiny images.",
)  # fmt: skip

CIFAR100 = DatasetSpec(
    name="cifar100",
    image_shape=(32, 32, 3),
    splits={"train": SplitSpec(50000, _CIFAR100), "test": SplitSpec(10000, _CIFAR100)},
    editions=(e.CIFAR100_BINARY, *_CIFAR),
    classes=_cifar100_classes,
    terms=CIFAR10.terms,
    citation=CIFAR10.citation,
)

SVHN = DatasetSpec(
    name="svhn",
    image_shape=(32, 32, 3),
    splits={
        "train": SplitSpec(73257, (Remote("train_32x32.mat", 182040794,
            "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8", _SVHN),)),
        "test": SplitSpec(26032, (Remote("test_32x32.mat", 64275384,
            "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b", _SVHN),)),
        "extra": SplitSpec(531131, (Remote("extra_32x32.mat", 1329278602,
            "a133a4beb38a00fcdda90c9489e0c04f900b660ce8a316a5e854838379a71eb3", _SVHN),),
            optional=True),
    },
    editions=(e.SVHN, e.PARQUET, e.FOLDERS),
    classes=_named(string.digits),
    terms="Non-commercial use only.",
    citation="Netzer, Wang, Coates, Bissacco, Wu and Ng (2011). Reading digits in natural images "
    "with unsupervised feature learning.",
)  # fmt: skip


def _imagenet(side: int, *train: str) -> DatasetSpec:
    zips = [f"Imagenet{side}_{part}_npz.zip" for part in (*train, "val")]
    return DatasetSpec(
        name=f"imagenet{side}",
        image_shape=(side, side, 3),
        splits={"train": SplitSpec(1281167), "test": SplitSpec(50000)},
        editions=(e.IMAGENET_NPZ, e.IMAGENET_PICKLE, e.IMAGENET_T7, e.TORCH_CACHE, e.FOLDERS),
        classes=_imagenet_classes,
        terms="ImageNet's terms of access, which each user accepts at image-net.org.",
        citation="Chrabaszcz, Loshchilov and Hutter (2017). A downsampled variant of ImageNet as "
        "an alternative to the CIFAR datasets.",
        by_hand="ImageNet's terms do not allow an automatic download. Accept them at "
        "https://image-net.org, download the npz edition of the downsampled images (the files "
        f"are under image-net.org/data/downsample/), and pass source={zips} or their folder. The "
        "pickle and .t7 editions work too.",
        val_is_test=True,
        namesakes={
            r"\b(train|valid)_\d+x\d+(\.tar|/)": "belongs to PixelRNN's downsampled ImageNet, "
            "which has the same name but is resized differently and has no labels. This dataset "
            "is the labelled one by Chrabaszcz et al."
        },
    )


_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"

CATALOG = {
    spec.name: spec
    for spec in (
        FASHION_SAMPLE,
        MNIST,
        FASHION_MNIST,
        KMNIST,
        _emnist(
            "byclass",
            697932,
            116323,
            string.digits + string.ascii_uppercase + string.ascii_lowercase,
        ),
        _emnist("bymerge", 697932, 116323, _MERGED),
        _emnist("balanced", 112800, 18800, _MERGED),
        _emnist("letters", 124800, 20800, string.ascii_uppercase, e.EMNIST_LETTERS),
        _emnist("digits", 240000, 40000, string.digits),
        _emnist("mnist", 60000, 10000, string.digits),
        CIFAR10,
        CIFAR100,
        SVHN,
        _imagenet(8, "train"),
        _imagenet(16, "train"),
        _imagenet(32, "train"),
        _imagenet(64, "train_part1", "train_part2"),
    )
}


def lookup(name: str) -> DatasetSpec | None:
    """The entry for a name in any letter case, with any separators.

    >>> lookup("CIFAR-10").name, lookup("Fashion MNIST").name, lookup("mine")
    ('cifar10', 'fashion_mnist', None)
    """
    wanted = re.sub(r"[-_ /]", "", name.lower())
    return next((spec for spec in CATALOG.values() if spec.name.replace("_", "") == wanted), None)

"""MNIST, and the datasets that share its files' names: Fashion-MNIST, KMNIST and QMNIST."""

import string

from jaxdata._catalog.common import CONTAINERS, CSV, IDX, IMAGES, KERAS_MIRROR, REPACKED, tfds
from jaxdata._catalog.spec import DatasetSpec, Edition, SplitSpec, Taxonomy
from jaxdata._files.download import Download

_MNIST = (
    # From TensorFlow Datasets' checksums for `mnist`.
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    # From torchvision 0.29's mnist.py.
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    # A copy on GitHub that many other projects download.
    "https://raw.githubusercontent.com/fgnt/mnist/master/",
)
_FASHION = (
    # From Keras 3.16's fashion_mnist.py.
    KERAS_MIRROR,
    # The dataset's own repository.
    "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/",
    # From torchvision 0.29's mnist.py.
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)
_KMNIST = (
    # The HTTPS form of the publisher's address, which comes last.
    "https://codh.rois.ac.jp/kmnist/dataset/kmnist/",
    # A pinned copy that other projects download with torchvision's checksums.
    "https://huggingface.co/datasets/tanganke/kmnist/resolve/"
    "c069cb84fc8b936f73c01c933a54fc57345a9c87/raw/",
    # From torchvision 0.29's mnist.py.
    "http://codh.rois.ac.jp/kmnist/dataset/kmnist/",
)
# From torchvision 0.29's mnist.py.
_QMNIST = "https://raw.githubusercontent.com/facebookresearch/qmnist/master/"
_EDITIONS = (
    IDX,
    *CONTAINERS,
    CSV,
    IMAGES,
    Edition("pickle", name="Theano pickle", bundled=True, val_as="train", example="mnist.pkl.gz"),
    *REPACKED,
)
_NAMESAKES = {r"\bq[-_ ]?mnist\W(train|test)": "belongs to QMNIST, which is the dataset 'qmnist'"}


def _idx(
    prefix: str, mirrors: tuple[str, ...], images: tuple[int, str], labels: tuple[int, str]
) -> tuple[Download, ...]:
    return (
        Download(f"{prefix}-images-idx3-ubyte.gz", *images, mirrors),
        Download(f"{prefix}-labels-idx1-ubyte.gz", *labels, mirrors),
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
            image_sha256="741c988805d008ac6e4c904b69001ba184c24b2c540a4ef403f4c71b676cf757",
            label_sha256="ba2e26c82ab7a46fbcd5ec6de8eee4d541cf3829f5050669177da23b515defeb",
            first_labels=(5, 0, 4, 1, 9, 2, 1, 3, 1, 4),
        ),
        "test": SplitSpec(
            10000,
            _idx("t10k", _MNIST,
                (1648877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
                (4542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6")),
            image_sha256="6d87418db22cc8025d05968bec9bd5c3932904b23485740db143a061a2c9d161",
            label_sha256="52aa149c856ca033d02e1d2e5cc61033b4c56ed4a56f0edc328206a178c42126",
            first_labels=(7, 2, 1, 0, 4, 1, 4, 9, 5, 9),
        ),
    },
    editions=(*_EDITIONS, tfds("mnist")),
    namesakes=_NAMESAKES,
    classes=tuple(string.digits),
    terms="CC BY-SA 3.0, according to Keras; Yann LeCun and Corinna Cortes.",
    citation="LeCun, Bottou, Bengio and Haffner (1998). Gradient-based learning applied to "
    "document recognition.",
)  # fmt: skip

FASHION_MNIST = DatasetSpec(
    name="fashion_mnist",
    aliases=("fashion", "fmnist"),
    image_shape=(28, 28, 1),
    splits={
        "train": SplitSpec(
            60000,
            _idx("train", _FASHION,
                (26421880, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"),
                (29515, "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845")),
            image_sha256="2e487a6c89124f78f2d7521542223cafe96f7123c3ca13d447772ac6ecbb3012",
            label_sha256="d69b1d6e0b8064974aa5aecc2786f961b8b2be829ee3a39dd8989efee46cad5a",
            first_labels=(9, 0, 0, 3, 0, 2, 7, 2, 5, 5),
        ),
        "test": SplitSpec(
            10000,
            _idx("t10k", _FASHION,
                (4422102, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"),
                (5148, "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5")),
            image_sha256="c867c93ff95360594e8ec3287995350b824dd110b11595c0e13d5423f621867a",
            label_sha256="53fdd09ed9cbcd893df0e3b0af7802f2d62457de11c87273d4b4186f4992a40c",
            first_labels=(9, 2, 1, 1, 6, 1, 4, 6, 5, 7),
        ),
    },
    editions=(*_EDITIONS, tfds("fashion_mnist")),
    namesakes=_NAMESAKES,
    classes=("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt",
             "Sneaker", "Bag", "Ankle boot"),
    terms="MIT; Zalando SE.",
    citation="Xiao, Rasul and Vollgraf (2017). Fashion-MNIST: a novel image dataset for "
    "benchmarking machine learning algorithms.",
)  # fmt: skip

FASHION_SAMPLE = DatasetSpec(
    name="fashion_sample",
    image_shape=(28, 28, 1),
    splits={
        "train": SplitSpec(
            2000,
            image_sha256="6c59094797e4bc9e7232843d7bf5085c15b67423354dab959246e3e5faa16517",
            label_sha256="8d3f4ce28d62927bd92c6066b4b789c5fb9cb59ec27fe9f32fd35fba2df4f64c"),
        "test": SplitSpec(
            500,
            image_sha256="8290027af94aca7e3fc849f33dfc396c78f36427f84a8cde695ad92490d3e4f1",
            label_sha256="e8e5614ec04a1aa6f872e5b5d4b222a3eadc5d65cefa97633d89442679e826aa"),
    },
    editions=_EDITIONS,
    namesakes=_NAMESAKES,
    classes=FASHION_MNIST.classes,
    terms=FASHION_MNIST.terms,
    citation=FASHION_MNIST.citation,
    part_of="fashion_mnist",
)  # fmt: skip


def _kmnist_classes() -> Taxonomy:
    names = ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo")
    kana = {character: label for label, character in enumerate("おきすつなはまやれを")}
    return Taxonomy({"label": names}, aliases=kana)


KMNIST = DatasetSpec(
    name="kmnist",
    aliases=("kuzushiji",),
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
            image_sha256="dc10e73c6e83fb3fb3586eafece217ab6602e7825fa7d49399359bde3fc66f07",
            label_sha256="e8b3f403e9b8ea7b3e678b17114cc63dfa4a04e7c1da3eca897cc43196ce11ce",
            first_labels=(2, 9, 3, 8, 3, 3, 8, 3, 2, 5),
        ),
    },
    editions=(*_EDITIONS, tfds("kmnist")),
    namesakes=_NAMESAKES,
    classes=_kmnist_classes,
    terms="CC BY-SA 4.0; CODH, from the Kuzushiji Dataset of NIJL and others.",
    citation="Clanuwat, Bober-Irizar, Kitamoto, Lamb, Yamamoto and Ha (2018). Deep learning for "
    "classical Japanese literature.",
)  # fmt: skip


def _qmnist(split: str, images: str, labels: str) -> SplitSpec:
    files = {"images-idx3-ubyte": images, "labels-idx2-int": labels}
    return SplitSpec(
        60000, [Download(f"qmnist-{split}-{f}.gz", mirrors=_QMNIST, md5=files[f]) for f in files]
    )


def _qmnist_classes() -> Taxonomy:
    return Taxonomy({"label": tuple(string.digits)}, numbers=("writer",))


QMNIST = DatasetSpec(
    name="qmnist",
    image_shape=(28, 28, 1),
    splits={
        "train": _qmnist(
            "train", "ed72d4157d28c017586c42bc6afe6370", "0058f8dd561b90ffdd0f734c6a30e5e4"
        ),
        "test": _qmnist(
            "test", "1394631089c404de565df7b7aeaf9412", "5b5b05890a5e13444e108efe57b788aa"
        ),
    },
    editions=[
        Edition(
            "idx",
            name="QMNIST IDX",
            files={split: f"qmnist-{split}-images-idx3-ubyte.gz" for split in ("train", "test")},
            label_fields=("label", "", "writer", "", "", "", "", ""),
        )
    ],
    classes=_qmnist_classes,
    terms="A BSD-style licence; see its repository.",
    citation="Yadav and Bottou (2019). Cold case: the lost MNIST digits.",
)

SPECS = (FASHION_SAMPLE, MNIST, FASHION_MNIST, KMNIST)

"""`create` on real dataset objects of Hugging Face, torchvision, tf.data and Grain."""

import numpy as np
import pytest
import writers as w
from helpers import assert_rows, says
from PIL import Image

import jaxdata
from jaxdata import DataError

pytestmark = pytest.mark.partners
IMAGES, LABELS = w.rows(30, (8, 10, 3), 3)
PICTURES = list(map(Image.fromarray, IMAGES))
NAMES = ["wren", "robin", "owl"]


@pytest.fixture
def hub():
    import datasets

    columns = {"img": PICTURES, "bird": LABELS, "mass": LABELS / 4, "note": ["x"] * 30}
    return datasets.Dataset.from_dict(columns).cast_column("bird", datasets.ClassLabel(names=NAMES))


def test_a_hugging_face_dataset_is_taken_as_it_stands(hub):
    numbered = hub.add_column("row", list(range(30)))
    chosen = numbered.shuffle(seed=1).filter(lambda row: row["bird"] != 1).select(range(2, 12))
    rows = list(chosen["row"])
    for number, form in enumerate(
        [chosen, chosen.to_iterable_dataset(), chosen.with_format("torch")]
    ):
        with says("Not stored: note"):
            data = jaxdata.create(f"birds{number}", form)
        assert_rows(data, IMAGES[rows], LABELS[rows])
        assert data.class_names == tuple(NAMES) and data.read()["row"].tolist() == rows
        np.testing.assert_array_equal(data.read()["mass"], LABELS[rows] / 4)


def test_a_dataset_dict_with_withheld_labels_and_a_streamed_split(hub, src):
    import datasets

    withheld = hub.select(range(5)).map(lambda row: {"bird": -1})
    jaxdata.create("birds", datasets.DatasetDict(train=hub, test=withheld))
    assert jaxdata.dataset("birds", "test").labels is None
    hub.to_parquet(src / "test.parquet")
    streamed = datasets.load_dataset(
        "parquet",
        data_files={"test": str(src / "test.parquet")},
        split="test",
        streaming=True,
        cache_dir=str(src),
    )
    jaxdata.create("streamed", streamed.skip(4))
    assert_rows(jaxdata.dataset("streamed", "test"), IMAGES[4:], LABELS[4:])


def test_lists_of_classes_and_arrays_in_hugging_face_columns():
    import datasets

    features = {
        "image": datasets.Array3D((8, 10, 3), "uint8"),
        "tags": datasets.List(datasets.ClassLabel(names=NAMES)),
    }
    rows = datasets.Dataset.from_dict(
        {"image": IMAGES[:3], "tags": [[2, 0], [], [1]]}, datasets.Features(features)
    )
    stored = jaxdata.create("tagged", rows).read()
    np.testing.assert_array_equal(stored["image"], IMAGES[:3], strict=True)
    assert stored["labels"].tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]


@pytest.fixture
def folders(src):
    """The test split lacks the first class, so torchvision numbers its classes otherwise."""
    for number, (picture, label) in enumerate(zip(PICTURES, LABELS, strict=True)):
        for split in ("train", "test")[: 1 + (NAMES[label] != "owl")]:
            (src / split / NAMES[label]).mkdir(parents=True, exist_ok=True)
            picture.save(src / split / NAMES[label] / f"{number:02}.png")
    return src


@pytest.mark.parametrize("form", ["pillow", "ToTensor", "PILToTensor"])
def test_torchvision_folders_keep_their_pixels_and_classes(folders, form):
    from torchvision import datasets, transforms

    transform = None if form == "pillow" else getattr(transforms, form)()
    splits = {each: datasets.ImageFolder(folders / each, transform) for each in ("test", "train")}
    assert jaxdata.create("birds", splits).class_names == ("owl", "robin", "wren")
    for split, given in splits.items():
        rows = [int(path[-6:-4]) for path, _ in given.samples]
        assert_rows(jaxdata.dataset("birds", split), IMAGES[rows], 2 - LABELS[rows])


def test_torchvisions_mnist_knows_its_split(real, tmp_path):
    import gzip

    import torch
    from torchvision import datasets

    (raw := tmp_path / "MNIST/raw").mkdir(parents=True)
    for path in (real / "mnist").glob("*ubyte*"):
        data = path.read_bytes()
        (raw / path.name.removesuffix(".gz")).write_bytes(
            gzip.decompress(data) if path.suffix == ".gz" else data
        )
    digits = datasets.MNIST(tmp_path, train=False)
    jaxdata.create("digits", torch.utils.data.Subset(digits, range(3000)))
    stored = jaxdata.dataset("digits", "test")
    assert_rows(stored, digits.data.numpy()[:3000, ..., None], digits.targets[:3000])
    assert stored.class_names[7] == "7 - seven"


def test_size_resizes_pillow_images_and_tensors_as_it_does_files(src):
    import torch

    pictures = [PICTURES[0], PICTURES[1].resize((30, 20)), PICTURES[2].convert("L")]
    for number, picture in enumerate(pictures):
        picture.save(src / f"{number}.png")
    wanted = jaxdata.create("files", source=src, size=6).read()["image"]
    tensors = [torch.tensor(np.atleast_3d(each)).permute(2, 0, 1) / 255 for each in pictures]
    for name, images in {"pictures": pictures, "tensors": tensors}.items():
        rows = [(image, 0) for image in images]
        with pytest.raises((DataError, ValueError), match="size=64"):
            jaxdata.create(name, rows)
        assert_rows(jaxdata.create(name, rows, size=6), wanted, [0] * 3)


def test_tf_data_grain_and_pytorch_give_rows_or_batches():
    import grain
    import tensorflow as tf
    import torch

    pairs = tf.data.Dataset.from_tensor_slices((IMAGES, LABELS))
    dicts = [{"image": image, "label": label} for image, label in zip(IMAGES, LABELS, strict=True)]
    tensors = torch.utils.data.TensorDataset(
        torch.tensor(IMAGES).permute(0, 3, 1, 2), torch.tensor(LABELS)
    )
    forms = [
        pairs, pairs.batch(7),
        pairs.map(lambda x, y: {"image": x, "label": y, "id": "a"}).filter(lambda _: True),
        grain.MapDataset.source(dicts), grain.MapDataset.source(dicts).to_iter_dataset(),
        tensors, torch.utils.data.DataLoader(tensors, 8),
    ]  # fmt: skip
    for number, form in enumerate(forms):
        assert_rows(jaxdata.create(f"rows{number}", form), IMAGES, LABELS)


@pytest.mark.parametrize("is_labelled", [True, False])
def test_batches_of_grey_images_are_not_taken_for_channels(is_labelled):
    import tensorflow as tf

    grey = IMAGES[..., 0]
    rows = tf.data.Dataset.from_tensor_slices((grey, LABELS) if is_labelled else grey)
    stored = jaxdata.create("grey", rows.batch(3, drop_remainder=is_labelled)).read()
    np.testing.assert_array_equal(stored["image"][..., 0], grey)


def test_long_ids_are_left_out_and_masks_are_not_resized_apart(hub):
    import datasets

    undecoded = hub.cast_column("img", datasets.Image(decode=False))
    with says("Not stored: note, id"):
        assert_rows(
            jaxdata.create("birds", undecoded.add_column("id", [2**40] * 30)), IMAGES, LABELS
        )
    masked = hub.map(lambda row: {"regions": row["img"].convert("L")})
    assert jaxdata.create("masked", masked).read()["regions"].shape == (30, 8, 10)
    with pytest.raises(ValueError, match="for each pixel in 'regions'"):
        jaxdata.create("resized", masked, size=4)

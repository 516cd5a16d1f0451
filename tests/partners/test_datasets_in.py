"""`create` on real dataset objects of Hugging Face, torchvision, tf.data and Grain."""

import numpy as np
import pytest
import writers as w
from helpers import assert_rows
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
        data = jaxdata.create(f"birds{number}", form)
        assert data.column("note").tolist() == ["x"] * 10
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
    assert jaxdata.create("birds", splits, image_dtype="uint8").class_names == (
        "owl",
        "robin",
        "wren",
    )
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


def test_long_ids_stay_out_of_batches_and_masks_are_not_resized_apart(hub):
    import datasets

    undecoded = hub.cast_column("img", datasets.Image(decode=False))
    data = jaxdata.create("birds", undecoded.add_column("id", [2**40] * 30))
    assert_rows(data, IMAGES, LABELS)
    assert "id" not in data.read() and data.column("id").tolist() == [2**40] * 30
    masked = hub.map(lambda row: {"regions": row["img"].convert("L")})
    assert jaxdata.create("masked", masked).read()["regions"].shape == (30, 8, 10)
    with pytest.raises(ValueError, match="for each pixel in 'regions'"):
        jaxdata.create("resized", masked, size=4)


def _image_folder(root, names):
    from torchvision import datasets

    for number, name in enumerate(names):
        w.save(root / name / f"{number}.png", w.png(np.full((4, 5, 3), len(name), "u1")))
    return datasets.ImageFolder(root)


def _names_match_pixels(data):
    rows = [(data.class_names[row["label"]], row["image"].item(0)) for row in data]
    return bool(rows) and all(len(name) == shade for name, shade in rows)


def test_joined_datasets_go_by_their_classes_names(src):
    from torch.utils.data import DataLoader, Subset

    both = _image_folder(src / "a", ["cat", "dodo"]) + _image_folder(src / "b", ["dodo", "finch"])
    for number, given in enumerate([both, Subset(both, [3, 0, 2])]):
        data = jaxdata.create(f"mine{number}", given)
        assert data.class_names == ("cat", "dodo", "finch") and _names_match_pixels(data)
    with pytest.raises(DataError, match="joins datasets whose classes differ"):
        jaxdata.create("loader", DataLoader(both, None))


def test_timms_test_set_may_lack_a_class(src):
    from timm.data import ImageDataset

    _image_folder(src / "train", ["cat", "dodo", "finch"]), _image_folder(src / "test", ["finch"])
    jaxdata.create("mine", {split: ImageDataset(str(src / split)) for split in ("train", "test")})
    assert _names_match_pixels(jaxdata.dataset("mine", "all"))


def test_a_class_to_idx_of_ones_own(src):
    from torchvision import datasets

    class Own(datasets.ImageFolder):
        def find_classes(self, directory):
            return ["cat", "dodo"], {"cat": 1, "dodo": 0}

    changed_too_late = _image_folder(src, ["cat", "dodo"])
    changed_too_late.class_to_idx = {"cat": 1, "dodo": 0}
    assert _names_match_pixels(jaxdata.create("a", Own(src)))
    assert _names_match_pixels(jaxdata.create("b", changed_too_late))


def test_without_names_a_split_that_may_lack_a_class_is_asked_about(src):
    splits = {
        "train": _image_folder(src / "a", ["cat", "dodo"]),
        "test": _image_folder(src / "b", ["dodo"]),
    }
    for dataset in splits.values():
        dataset.target_transform = int
    with pytest.raises(DataError, match="do not name their classes.*class_names="):
        jaxdata.create("mine", splits)


def test_oxford_pets_binary_target_and_food101s_split(src):
    from torchvision import datasets

    for name in ("Bengal_1", "pug_1", "food"):
        (folder := src / "oxford-iiit-pet/images").mkdir(parents=True, exist_ok=True)
        PICTURES[0].save(folder / f"{name}.jpg")
    w.save(src / "oxford-iiit-pet/annotations/trainval.txt", b"Bengal_1 1 1 1\npug_1 2 2 1\n")
    pets = jaxdata.create("pets", datasets.OxfordIIITPet(src, target_types="binary-category"))
    assert pets.class_names == ("Cat", "Dog") and jaxdata.info("pets").splits == {"train": 2}
    w.save(src / "food-101/images/pie/1.jpg", (folder / "food.jpg").read_bytes())
    w.save(src / "food-101/meta/test.json", b'{"pie": ["pie/1"]}')
    jaxdata.create("food", datasets.Food101(src, split="test"))
    assert jaxdata.info("food").splits == {"test": 1}


def test_rows_that_change_when_read_twice_are_refused(folders, hub):
    import tensorflow as tf
    import torch
    from torchvision import datasets, transforms

    flip = transforms.Compose([transforms.RandomHorizontalFlip(), transforms.PILToTensor()])
    flipped = datasets.ImageFolder(folders / "train", flip)
    forms = [
        flipped,
        torch.utils.data.DataLoader(flipped, 4),
        hub.with_transform(lambda rows: rows | {"img": list(map(flip, rows["img"]))}),
        tf.data.Dataset.from_tensor_slices(IMAGES).map(tf.image.random_flip_left_right),
    ]
    for form in forms:
        with pytest.raises(DataError, match="other rows when it is read again"):
            jaxdata.create("mine", form)


def test_bfloat16_tensors_uint16_arrays_and_undecoded_paths(src):
    import datasets
    import torch

    latents = torch.randn(5, 2, 6, 6).bfloat16()
    expected = latents.float().numpy().transpose(0, 2, 3, 1).astype("bfloat16")
    forms = [{"image": latents}, torch.utils.data.TensorDataset(latents)]
    for data in [
        jaxdata.from_arrays(latents),
        *(jaxdata.create("latents", form) for form in forms),
    ]:
        np.testing.assert_array_equal(data.read()["image"], expected, strict=True)
    deep = IMAGES[..., 0] * np.uint16(200)
    features = datasets.Features({"image": datasets.Array2D((8, 10), "uint16")})
    stored = jaxdata.create("deep", datasets.Dataset.from_dict({"image": deep}, features)).read()
    np.testing.assert_array_equal(stored["image"][..., 0], deep, strict=True)
    paths = [str(w.save(src / f"{row}.png", w.png(image))) for row, image in enumerate(IMAGES)]
    listed = datasets.Dataset.from_dict({"image": paths, "label": LABELS})
    undecoded = listed.cast_column("image", datasets.Image(decode=False))
    assert_rows(jaxdata.create("paths", undecoded), IMAGES, LABELS)

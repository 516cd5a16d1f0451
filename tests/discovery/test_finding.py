"""Files as users really keep them give the same rows, or a message that names the cause."""

import gzip
import shutil

import pytest
import writers as w
from helpers import assert_rows

import jaxdata

ROWS, OTHER = w.rows(12, (28, 28, 1), 10), w.rows(12, (28, 28, 1), 10, seed=1)
IMAGES, LABELS = w.idx_bytes(ROWS[0][..., 0]), w.idx_bytes(ROWS[1].astype("u1"))
CLEAN = {"train-images-idx3-ubyte": IMAGES, "train-labels-idx1-ubyte": LABELS}
LITTER = {
    "__MACOSX/._train-images-idx3-ubyte": b"\0\5",
    "._train-labels-idx1-ubyte": b"\0\5",
    "train.py": b"pass",
}


def _put(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def _names(images, labels):
    return {images: IMAGES, labels: LABELS}


@pytest.mark.parametrize(
    "files",
    [
        _names("a/b/c/train-images-idx3-ubyte", "a/b/c/train-labels-idx1-ubyte"),
        _names("train-images.idx3-ubyte", "train-labels.idx1-ubyte"),
        _names("TRAIN_IMAGES_IDX3_UBYTE", "Train Labels.IDX"),
        _names(
            "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte (1).gz"
        ),  # Unpacked by a browser.
        _names("train/images", "train/labels"),
        _names("train_a.dat", "train_b.dat"),
        _names("trainImages.bin.idx", "mnist_trainLabels"),
        _names("données de l'été/train-images", "données de l'été/train-labels"),
        {name: gzip.compress(data) for name, data in CLEAN.items()},
        CLEAN | {f"{name}.gz": gzip.compress(data) for name, data in CLEAN.items()},
        {f"{name}/{name}": data for name, data in CLEAN.items()}
        | _names("train-images.idx3-ubyte", "train-labels.idx1-ubyte"),
        CLEAN | LITTER | {"train_log.csv": b"step,loss\n1,2\n", "broken.zip": b"PK\3\4"},
        CLEAN | {"mnist_train.csv": "\n".join(w.csv_lines(*OTHER)).encode()},
    ],
    ids=lambda files: next(iter(files)),
)
def test_however_the_files_are_named(src, files):
    assert_rows(jaxdata.dataset("mnist", source=_put(src, files)), *ROWS)


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz"])
def test_archives_named_renamed_and_in_a_folder(src, name):
    path = w.archive(src / name, {f"./../x/{n}": data for n, data in CLEAN.items()} | LITTER)
    assert_rows(jaxdata.dataset("mnist", source=src), *ROWS)
    assert_rows(jaxdata.dataset("mnist", source=path.rename(src / "download.dat")), *ROWS)
    assert [path.name for path in src.parent.rglob("*ubyte")] == []


def test_an_archive_in_an_archive(src):
    w.archive(src / "inner.tar.gz", CLEAN)
    assert_rows(jaxdata.dataset("mnist", source=w.archive(src / "outer.zip", w.take(src))), *ROWS)


def test_links_tilde_and_relative_paths(src, tmp_path, monkeypatch):
    _put(tmp_path / "elsewhere", CLEAN)
    (src / "link").symlink_to(tmp_path / "elsewhere")
    (src / "loop").symlink_to(src)
    (src / "dangling").symlink_to(tmp_path / "nothing")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(src)
    for source in ("~/src", ".", [src / "link" / name for name in CLEAN]):
        assert_rows(jaxdata.dataset("mnist", source=source), *ROWS)


def test_a_root_of_many_datasets(src):
    w.idx(src / "MNIST/raw", *ROWS)
    w.idx(src / "FashionMNIST/raw", *OTHER, suffix=".gz")
    w.idx(src / "QMNIST/raw", *OTHER, "qmnist-train")
    w.idx(src / "EMNIST/raw", ROWS[0].swapaxes(1, 2), ROWS[1], "emnist-digits-train")
    w.idx(src / "EMNIST/raw", *OTHER, "emnist-mnist-train")
    colour = [w.rows(3, (32, 32, 3), 10, seed) for seed in range(3)]
    w.pickled(src / "cifar-10-batches-py/data_batch_1", *colour[0])
    w.pickled(src / "cifar-100-python/train", *colour[1], key="fine_labels")
    w.pickled(src / "train_data_batch_1", colour[2][0], colour[2][1] + 1)
    expected = {
        "mnist": ROWS,
        "fashion-mnist": OTHER,
        "emnist_digits": ROWS,
        "CIFAR-10": colour[0],
        "cifar100": colour[1],
        "ImageNet32": colour[2],
    }
    for name, rows in expected.items():
        assert_rows(jaxdata.dataset(name, source=src), *rows)
    with pytest.raises(jaxdata.DataError, match=r"names another dataset \(fashion_mnist\)"):
        jaxdata.dataset("kmnist", source=src)
    with pytest.raises(jaxdata.DataError, match="several datasets"):
        jaxdata.create("mine", source=src / "EMNIST")


def test_pairs_in_one_folder_join_in_name_order(src):
    for prefix, rows in (
        ("train-10", slice(8, None)),
        ("train-2", slice(3, 8)),
        ("train-1", slice(3)),
    ):
        w.idx(src, ROWS[0][rows], ROWS[1][rows], prefix)
    assert_rows(jaxdata.dataset("mnist", source=src), *ROWS)


def test_batches_still_in_an_archive_join_those_unpacked(src):
    images, labels = w.rows(10, (8, 8, 3), 1000)
    for at in range(10):
        w.npz(
            src / f"part{at // 5 + 1}/train_data_batch_{at + 1}.npz",
            data=w.planar(images[[at]]),
            labels=labels[[at]] + 1,
        )
    second = w.take(src / "part2")
    assert len(jaxdata.dataset("imagenet8", source=src)) == 5
    w.archive(src / "part2.zip", second)
    assert_rows(jaxdata.dataset("imagenet8", source=src), images, labels)


def test_a_store_inside_the_source_is_not_taken_for_files(src):
    _put(src, CLEAN)
    for _ in range(2):
        assert_rows(jaxdata.dataset("mnist", source=src, data_dir=src), *ROWS)
    assert len(list(src.glob("mnist/train/*.json"))) == 1


def test_two_different_candidates_are_not_guessed_between(src):
    w.idx(src / "a", *ROWS)
    w.idx(src / "b", *OTHER)
    with pytest.raises(jaxdata.DataError, match=r"they differ.*a/train-images.*b/train-images"):
        jaxdata.dataset("mnist", source=src)


def test_a_file_that_names_no_split_is_train_and_never_test(src):
    path = w.save(src / "digits.csv", "\n".join(w.csv_lines(*ROWS)).encode())
    assert_rows(jaxdata.dataset("mnist", source=path), *ROWS)
    with pytest.raises(jaxdata.DataError, match="must say its split"):
        jaxdata.dataset("mnist", "test", source=path)


def test_when_nothing_fits_the_error_says_what_was_sought_and_found(src):
    with pytest.raises(
        jaxdata.DataError, match=r"(?s)Looked for.*data_batch_1.bin.*Found: notes.txt"
    ):
        jaxdata.dataset("cifar10", source=_put(src, {"notes.txt": b""}))
    with pytest.raises(jaxdata.DataError, match="nowhere does not exist"):
        jaxdata.dataset("cifar10", source=src / "nowhere")


@pytest.mark.parametrize("missing", [1, 3])
def test_a_gap_in_numbered_files(src, missing):
    for number in {1, 2, 3, 4} - {missing}:
        w.cifar_binary(src / f"data_batch_{number}.bin", *w.rows(2, (32, 32, 3), 10))
    with pytest.raises(jaxdata.DataError, match=f"gap.*number {missing} of 4 is missing"):
        jaxdata.dataset("cifar10", source=src)


def test_pixelrnns_namesake_is_explained(src):
    path = w.archive(src / "train_32x32.tar", {"train_32x32/1.png": w.png(ROWS[0][0])})
    for source in (path, src):
        with pytest.raises(jaxdata.DataError, match=r"PixelRNN.*no labels"):
            jaxdata.dataset("imagenet32", source=source)
    shutil.rmtree(src)
    w.save(src / "train_32x32/1.png", w.png(ROWS[0][0]))
    with pytest.raises(jaxdata.DataError, match="PixelRNN"):
        jaxdata.dataset("imagenet32", source=src)


def test_imagenet_offline_and_without_files_says_where_to_get_them():
    with pytest.raises(jaxdata.DataError, match=r"Imagenet32_train_npz.zip.*image-net.org.*create"):
        jaxdata.load("imagenet32")


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'cifar100'"):
        jaxdata.dataset("cifra100")


COLOUR = w.rows(4, (32, 32, 3), 10)


def test_files_that_name_the_dataset_beat_strays_in_other_folders(src):
    w.pickled(src / "test_batch", *COLOUR)
    w.archive(src / "cifar-10-python.tar.gz", w.take(src))
    w.npz(src / "mnist.npz", X_train=ROWS[0].reshape(12, 784), Y_train=ROWS[1])
    w.idx(src / "other", *OTHER)
    _put(src, {"stl10_binary/test_X.bin": bytes(3073), "runs/test_preds.pkl": b""})
    assert_rows(jaxdata.dataset("cifar10", "test", source=src), *COLOUR)
    assert_rows(jaxdata.dataset("mnist", source=src), *ROWS)
    assert len(jaxdata.create("mine", source=src / "mnist.npz")) == 12


def test_a_model_or_code_named_for_the_dataset_does_not_hide_it(src):
    w.idx(src / "data", *ROWS)
    w.npz(src / "mnist_model.npz", kernel=[1])
    w.archive(src / "mnist_code.zip", {"main.py": b"pass"})
    assert_rows(jaxdata.dataset("mnist", source=src), *ROWS)


def test_the_names_of_listed_folders_tell_them_apart(src):
    w.idx(src / "mnist", *ROWS), w.idx(src / "fashion", *OTHER, "train")
    assert_rows(jaxdata.dataset("fashion_mnist", source=[src / "mnist", src / "fashion"]), *OTHER)
    assert_rows(jaxdata.dataset("fashion_mnist", source=src.glob("fashion")), *OTHER)


@pytest.mark.parametrize(
    "names",
    [("train/0000", "train/0001"), ("train_1", "train_2"), ("train-1-of-2", "train-2-of-2")],
)
def test_shards_however_they_are_numbered(src, names):
    for name, rows in zip(names, (slice(5), slice(5, None)), strict=True):
        w.npz(src / f"{name}.npz", images=ROWS[0][rows], labels=ROWS[1][rows])
    assert_rows(jaxdata.dataset("mnist", source=src), *ROWS)


def test_class_folders_agree_when_one_split_is_zipped_and_strays_lie_about(src):
    w.folders(src / "pets/train", COLOUR[0], [0, 0, 1, 1], ["cat", "dog"])
    w.archive(src / "train.zip", w.take(src) | {"pets/train/preview.png": w.png(COLOUR[0][0])})
    w.folders(src / "test", COLOUR[0][:1], [0], ["dog"])
    w.save(src / "train.csv", b"file,label\n1.png,cat")
    with pytest.raises(jaxdata.DataError, match=r"preview\.png has no class folder"):
        jaxdata.create("mine", source=src)
    assert jaxdata.create("mine", source=src, ignore="preview.*").class_names == ("cat", "dog")
    assert jaxdata.dataset("mine", "test").labels.tolist() == [1]


def test_words_in_a_path_do_not_change_a_users_own_rows(src):
    w.npz(src / "tiny-imagenet/train.npz", images=COLOUR[0], labels=COLOUR[1] + 1, weight=[1] * 4)
    w.idx(src / "x/FEMNIST", *ROWS)
    assert_rows(jaxdata.create("a", source=src / "tiny-imagenet"), COLOUR[0], COLOUR[1] + 1)
    assert_rows(jaxdata.create("b", source=src / "x"), *ROWS)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda src: w.npz(src / "train.npz", images=COLOUR[0].reshape(4, -1)),
            "order of its channels",
        ),
        (
            lambda src: w.mat(
                src / "train.mat", X=COLOUR[0].transpose(1, 2, 3, 0), y=[9, 10, 11, 12]
            ),
            "SVHN's",
        ),
    ],
)
def test_create_refuses_a_layout_that_it_would_have_to_guess(src, write, message):
    with pytest.raises(jaxdata.DataError, match=message):
        jaxdata.create("mine", source=write(src))

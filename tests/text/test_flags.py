import pytest
from absl import flags
from helpers import finish, start

import jaxdata
from jaxdata._text import configs


@pytest.fixture
def values():
    return flags.FlagValues()


def _parsed(values, *arguments):
    data = jaxdata.flags.define(flag_values=values)
    assert jaxdata.flags.parse(["program", *arguments], values) == ["program"]
    return data


def _state(loader):
    return loader._identity.arguments


@pytest.mark.slow
def test_flags_give_the_loader_that_the_arguments_do(values, toy_dir):
    data = _parsed(
        values,
        "--data_name=toy",
        f"--data_dir={toy_dir}",
        "--data_train_split=train[:90%]",
        "--data_eval_split=train[90%:]",
        "--data_batch_size=2,8",
        "--data_seed=3",
        "--data_sampler=pk:4:4",
        "--data_drop_remainder",
        "--data_normalize=0.1,0.2,0.3:0.5",
        "--data_dtype=bfloat16",
        "--data_augment=flip,translate:4:reflect,cutout:8",
        "--data_eval_augment=center_crop:4",
        "--data_transform=mixup:0.2",
        "--data_residency=store",
        "--data_prefetch=0",
        "--nodata_download",
        "--data_shuffle",
    )
    common = {
        "data_dir": toy_dir,
        "batch_size": (2, 8),
        "seed": 3,
        "normalize": ((0.1, 0.2, 0.3), 0.5),
        "dtype": "bfloat16",
    }
    train = jaxdata.load(
        "toy",
        "train[:90%]",
        sampler=jaxdata.PK(4, 4),
        drop_remainder=True,
        transform=[jaxdata.Mixup(0.2)],
        augment=[jaxdata.Flip(), jaxdata.Translate(4, "reflect"), jaxdata.Cutout(8)],
        **common,
    )
    assert _state(data.train()) == _state(train) and data.train().residency == "store"
    assert _state(data.eval()) == _state(
        jaxdata.load("toy", "train[90%:]", shuffle=False, augment=[jaxdata.CenterCrop(4)], **common)
    )
    assert len(data.eval("test", batch_size=8)) == 4


def test_it_works_unparsed_twice_and_beside_a_users_own_flags(values, toy):
    flags.DEFINE_integer("batch_size", 7, "The user's.", flag_values=values)
    jaxdata.flags.define(flag_values=values)
    data, other = (jaxdata.flags.define(prefix, values) for prefix in ("data", "other"))
    values.data_batch_size = 400
    assert (len(data.train()), len(other.train()), len(data.eval(data=toy))) == (5, 16, 1)
    with pytest.raises(ValueError, match="already has a flag --batch_size"):
        jaxdata.flags.define("", values)


def test_the_command_line_wins_over_a_config_as_people_type_one(values, tmp_path):
    path = tmp_path / "my run.cfg"
    path.write_bytes(
        "\ufeff# Mine\r\n\r\n--data_seed = 5  # Lucky\r\n--data_batch_size 16\r\n--data_dir='gs://a/b#c'\r\n--nodata_download".encode()
    )
    _parsed(values, "--data_batch_size=8", "--config", str(path))
    assert (values.data_seed, values.data_batch_size, values.data_dir, values.data_download) == (
        5,
        "8",
        "gs://a/b#c",
        False,
    )


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--data_augmnet=flip", "Did you mean '--data_augment'"),
        ("--batch_size=8", "Did you mean '--data_batch_size'"),
        ("--nodownload", "Did you mean '--nodata_download'"),
        ("--data_noshuffle", "Did you mean '--nodata_shuffle'"),
        ("--data_no_download", "Did you mean '--nodata_download'"),
        ("--data_confg=mnist", "Did you mean '--data_config'"),
        ("--no-shuffle", "Did you mean '--nodata_shuffle'"),
        ("--nodata_shufle", "Did you mean '--nodata_shuffle'"),
        ("--normalize=unit", "Did you mean '--data_normalize'"),
        ("--config=cifra10", "Did you mean 'cifar10'"),
        ("--data_seed=x", "data_seed"),
    ],
)
def test_a_misspelling_names_the_nearest(values, argument, message):
    with pytest.raises(SystemExit, match=message):
        _parsed(values, argument)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--data_augment=filp", "Did you mean 'flip'"),
        ("--data_augment=translate", "Write it as translate:4"),
        ("--data_batch_size=big", "such as 1024"),
        ("--data_transform=mixup:0", "above 0"),
    ],
)
def test_a_wrong_value_names_its_flag(values, argument, message):
    with pytest.raises(ValueError, match=f"{argument}: .*{message}"):
        _parsed(values, argument).train()


@pytest.mark.slow
def test_a_users_script_lists_the_flags_in_its_help(tmp_path):
    script = tmp_path / "mine.py"
    script.write_text(
        "import absl.app, jaxdata\njaxdata.flags.define()\nabsl.app.run(print, "
        "flags_parser=jaxdata.flags.parse)"
    )
    assert "--data_augment" in finish(start(script, "--help"), code=1)[0]


def test_a_config_may_build_on_another_but_not_on_itself(values, tmp_path):
    (path := tmp_path / "a.cfg").write_text(
        f'--data_seed=4\n--config={tmp_path}/b.cfg\n--data_dir="run #2" # Mine'
    )
    (tmp_path / "b.cfg").write_text("--data_name=mnist\n--data_seed=9")
    _parsed(values, f"--config={path}")
    assert (values.data_name, values.data_seed, values.data_dir) == ("mnist", 4, "run #2")
    (tmp_path / "b.cfg").write_text(f"--config={path}")
    with pytest.raises(SystemExit, match="includes itself"):
        _parsed(values, f"--config={path}")


def test_a_config_in_a_flagfile_and_any_name_that_absl_allows(values, tmp_path):
    for name in ("opt.lr", "my-flag"):
        flags.DEFINE_integer(name, 0, "The user's.", flag_values=values)
    (tmp_path / "a.cfg").write_text("--opt.lr=1\n--my-flag 2\n--data_seed=3")
    (tmp_path / "flags").write_text(f"--data_seed=4\n--config={tmp_path}/a.cfg")
    _parsed(values, f"--flagfile={tmp_path}/flags")
    assert [values[name].value for name in ("opt.lr", "my-flag", "data_seed")] == [1, 2, 4]


def test_a_scripts_own_config_flag_stays_its_own(values, tmp_path):
    flags.DEFINE_string("config", None, "The user's.", flag_values=values)
    (tmp_path / "a.cfg").write_text(f"--config={tmp_path}/b.cfg")
    (tmp_path / "b.cfg").write_text("--data_seed=9")
    _parsed(values, "--config=mnist", f"--data_config={tmp_path}/a.cfg")
    assert (values.config, values.data_name, values.data_seed) == ("mnist", "fashion_sample", 9)


def test_a_shipped_config_serves_a_script_that_lacks_the_trainers_flags(values):
    _parsed(values, "--data_config=cifar10")
    assert values.data_name == "cifar10" and "flip" in values.data_augment
    with pytest.raises(SystemExit, match="--model in a file of flags"):
        _parsed(values, "--config=cifar10")


def test_the_command_line_replaces_a_configs_multi_flag(values, tmp_path):
    flags.DEFINE_multi_integer("size", [], "The user's.", flag_values=values, short_name="s")
    flags.DEFINE_multi_string("tag", [], "The user's.", flag_values=values)
    (tmp_path / "a.cfg").write_text("--size=1\n--size=2\n--tag=a\n--tag=b")
    _parsed(values, "-s", "3", f"--config={tmp_path}/a.cfg", "--size=4")
    assert (values.size, values.tag) == ([3, 4], ["a", "b"])


@pytest.mark.parametrize("text", ["run #2", "a,b", "it's", '"a" // b', "gs://a/b#c", "'a'"])
def test_saved_flags_read_back_the_same(values, tmp_path, text):
    _parsed(values)
    values.data_dir, values.data_source, values.data_download = text, [text, "c"], False
    saved = values.flag_values_dict()
    lines = jaxdata.flags.serialize(values[name] for name in values)
    (tmp_path / "flags.cfg").write_text("\n".join(lines))
    values.unparse_flags()
    _parsed(values, f"--config={tmp_path}/flags.cfg")
    assert values.flag_values_dict() == saved


def test_the_promised_configs_ship():
    assert set(configs.shipped()) >= {
        "fashion_sample",
        "mnist",
        "fashion_mnist",
        "cifar10",
        "cifar100",
        "imagenet32",
        "imagenet32_tpu",
    }

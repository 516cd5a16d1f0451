"""The Colab notebook, in a real kernel, with each choice that needs no network."""

import json
import os
from types import SimpleNamespace

import jax
import pytest
import writers as w
from helpers import ROOT, UNOPTIMIZED

# Drive's files appear only once it is mounted.
COLAB = """
import os, types

def mount(path):
    os.path.exists(path) or os.rename("unmounted", path)

drive = types.SimpleNamespace(mount=mount)
auth = types.SimpleNamespace(authenticate_user=lambda: print("Logged in"))
"""
SHORTER = """
whole_run = run
small = "--model=mlp", "--width=1", "--steps=2", "--data_batch_size=8", "--data_eval_split=test[:8]"
run = lambda *flags: whole_run(*flags, *small)
tiny = trainer.TrainConfig(model="mlp", width=1)
trainer.build_model = lambda *given: print("Own model") or trainer.model.build_model(tiny, *given)
install = lambda *packages: print("Installed", *packages)
"""


@pytest.fixture
def notebook():
    return json.loads((ROOT / "docs/colab_tpu.ipynb").read_text())


def test_it_stops_before_it_would_upgrade_jax(notebook, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.5.3")
    with pytest.raises(RuntimeError, match=r"has JAX 0\.5\.3"):
        exec("".join(notebook["cells"][0]["source"]), {})


def test_no_install_may_change_jax(notebook, monkeypatch):
    commands, failed = [], SimpleNamespace(returncode=1)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setattr("subprocess.run", lambda command, **_: commands.append(command) or failed)
    exec("".join(notebook["cells"][0]["source"]), {})
    assert [each[-1] for each in commands if "pip" in each] == [f"jax=={jax.__version__}"] * 2


@pytest.mark.slow
def test_it_runs_on_eight_devices_as_written_and_with_its_other_choices(tmp_path, gcs):
    import nbclient  # Only the dev group has these.
    import nbformat

    notebook = nbformat.read(ROOT / "docs/colab_tpu.ipynb", 4)
    (tmp_path / "google").mkdir()
    (tmp_path / "google/colab.py").write_text(COLAB)
    images, labels = w.rows(8, (32, 32, 3), 10)
    for name, own in {"train_data_batch_1": images, "val_data": ~images}.items():
        w.pickled(tmp_path / "unmounted/MyDrive/imagenet32" / name, own, labels + 1)

    def cell(text, chosen=None):
        (source,) = (each.source for each in notebook.cells if f"\n{text}" in f"\n{each.source}")
        return source.replace(text, chosen or text)

    further = [
        SHORTER,
        cell('IMAGENET = ""', 'IMAGENET = "/content/drive/MyDrive/imagenet32"'),
        cell('KEEP = "here"', 'KEEP = "drive"'),
        cell('run("--config=fashion_sample", f"--workdir={root}/runs/sample", "--epochs=3")'),
        cell('KEEP = "here"', 'KEEP = "gs://bucket/jaxdata"'),  # Its checkpoints need the cloud.
        cell("train = jaxdata.load("),
    ]
    notebook.cells += map(nbformat.v4.new_code_cell, further)
    for each in notebook.cells:
        each.source = each.source.replace("/content/", f"{tmp_path}/")
    client = nbclient.NotebookClient(
        notebook, timeout=300, resources={"metadata": {"path": tmp_path}}
    )
    client.execute(env=os.environ | UNOPTIMIZED | {"JAX_NUM_CPU_DEVICES": "8"})

    outputs = str([each.get("outputs") for each in notebook.cells])
    for said in ("8 cpu", "image/png", "Resumed", "Own model", "Installed gcsfs", "Logged in"):
        assert said in outputs
    on_drive = "drive/MyDrive/jaxdata"
    runs = {"kept/runs/sample": 96, "kept/runs/imagenet32": 2, f"{on_drive}/runs/sample": 2}
    for run, steps in runs.items():
        last = (tmp_path / run / "metrics.jsonl").read_text().splitlines()[-1]
        assert json.loads(last)["step"] == steps
    assert (tmp_path / on_drive / "store/fashion_sample").is_dir()
    assert any(name.startswith("jaxdata/store/fashion_sample/") for name in gcs.names())

"""The layout shows the design, and importing does nothing."""

import ast
import re
from pathlib import Path

from helpers import run

import jaxdata

PACKAGE = Path(jaxdata.__file__).parent
LAYERS = [
    {"_backend"},
    {"_errors", "_fork", "_hash"},
    {"_progress"},
    {"_files"},
    {"_formats"},
    {"_catalog"},
    {"_store"},
    {"_discovery", "_keys"},
    {"_prepare"},
    {"_dataset"},
    {"_order"},
    {"_ops"},
    {"_augment", "ops"},
    {"_batch"},
    {"_loader"},
    {"_calls"},
    {"_text", "_configs", "__init__"},
    {"flags", "_cli", "train"},
    {"__main__"},
]


def _imports():
    """Pairs of a part of the package and a module that it imports."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, prefix + alias.name) for alias in node.names)


def test_each_layer_imports_only_from_those_above():
    level = {part: number for number, parts in enumerate(LAYERS) for part in parts} | {
        "__version__": len(LAYERS) - 3
    }
    for part, module in _imports():
        if module.startswith("jaxdata."):
            other = module.split(".")[1]
            assert (
                other == part or level[other] < level[part] or (part, other) == ("train", "flags")
            ), (part, module)


def test_who_may_use_what():
    def users(name):
        return {part for part, module in _imports() if module.startswith(name)}

    assert users("tensorstore") == {"_store"}
    assert users("absl") == {"flags", "train"}
    assert "train" not in users("jaxdata._")
    steps = [hasattr(getattr(jaxdata, name), "asks") for name in jaxdata.__all__]
    assert steps.count(False) < 25


def test_no_module_reaches_into_anothers_private_attribute():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "train/__init__.py"}:
        nodes = list(ast.walk(ast.parse(text := path.read_text("utf-8"))))
        used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        for name in used - {"_replace", "_getframe"}:  # The standard library's.
            own = re.search(rf"(def |self\.|^ +){name}\b", text, re.MULTILINE)
            assert own or not re.match(r"_[^_]", name), (path.name, name)


def test_importing_does_nothing_and_only_load_starts_a_backend(store):
    script = """
        import os, sys, threading
        import jax, jax.extend, requests, tensorstore
        before, opened = set(sys.modules), []
        sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
        import jaxdata
        assert threading.active_count() == 1
        assert not [path for path in opened if "jaxdata" in path and ".py" not in path], opened
        optional = {"absl.flags", "flax", "optax", "orbax", "pyarrow", "torch", "tensorflow"}
        assert not (optional | {"scipy.io"}) & (set(sys.modules) - before)
        assert not os.path.exists(os.environ["JAXDATA_DIR"])
        data = jaxdata.dataset("fashion_sample").per_class(3).partition([0.5, 0.5])[0]
        jaxdata.create("mine", {"train": data.read()})
        jaxdata.info("mine"), jaxdata.Flip(), data.stats
        assert threading.active_count() == 1
        jax.config.update("jax_num_cpu_devices", 3)  # This raises once a backend has started.
        print(jax.device_count())
    """
    assert run(script) == "3\n"

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OURS = {"runtime", "train", "export", "sdk"}
MAY_IMPORT = {
    "runtime": {"runtime"},
    "train": {"runtime", "train"},
    "export": {"runtime", "export"},
    "sdk/monitor": {"runtime", "sdk.monitor"},
}


def imports(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_packages_import_only_what_they_may(package):
    ours = {name for name in imports(package) if name.split(".")[0] in OURS}
    assert ours
    assert not {name for name in ours if not name.startswith(tuple(MAY_IMPORT[package]))}


def test_the_runtime_needs_few_libraries_and_its_models_fewer():
    libraries = {name.split(".")[0] for name in imports("runtime")} - {*sys.stdlib_module_names, "runtime"}
    assert libraries == {"numpy", "cv2", "onnxruntime", "av", "PIL"}
    assert not loaded_by("from runtime import Classifier, Inspector, Segmenter") & {"av", "PIL", "onnxruntime", "torch"}


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_running_and_building_need_no_torch(model):
    modules = [f"train.datasets.{path.stem}" for path in (ROOT / "train" / "datasets").glob("[a-z]*.py")]
    modules += [
        "runtime.metrics",
        "sdk.prediction.predict",
        "sdk.conformance",
        "sdk.evaluation.segmenter",
        "sdk.training.data_check",
    ]
    code = f"""
import {", ".join(modules)}, export.build, export.target, runtime
for precision in ("fp16", "int8"):
    export.build.build_model(runtime.folder.ModelFolder({str(model)!r}), precision, export.target.Target())
runtime.Segmenter({str(model)!r}, "cpu")
"""
    assert "torch" not in loaded_by(
        code.replace("import", "sys.modules['torch'] = None\nimport", 1) + "del sys.modules['torch']"
    )


def test_help_imports_nothing_heavy():
    loaded = loaded_by(
        "import sdk.commands.coal_train, sdk.commands.coal_export, sdk.commands.coal_run, sdk.box.doctor"
    )
    assert not loaded & {"numpy", "cv2", "torch", "onnxruntime"}

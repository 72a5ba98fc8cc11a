import importlib
import pkgutil
import shutil
import subprocess
import sys
from importlib.machinery import ExtensionFileLoader
from pathlib import Path

import pytest

from mapsolve import kernels

MODULES = pkgutil.walk_packages(kernels.__path__, "mapsolve.kernels.")


@pytest.mark.parametrize("name", [module.name for module in MODULES if not module.ispkg])
def test_kernel_is_compiled(name):
    assert isinstance(importlib.import_module(name).__loader__, ExtensionFileLoader)


def test_uncompiled_sources_say_how_to_build_them(tmp_path):
    ignored = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(Path(kernels.__file__).parents[1], tmp_path / "mapsolve", ignore=ignored)
    run = subprocess.run(
        [sys.executable, "-c", "import mapsolve.kernels"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "not compiled: run `pip install -e .`" in run.stderr

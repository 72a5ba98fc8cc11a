"""Compile every module in mapsolve/kernels."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "infer_types": True,
    "auto_pickle": False,
    "binding": False,
}
# Infinities carry meaning, so no -ffast-math. Dropping errno and traps lets min, max and sqrt vectorise.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]
if os.name == "nt":
    FLAGS = ["/D__builtin_prefetch=(void)"]  # Only a hint, which this compiler lacks.
LINK_FLAGS = []
# Kernels index raw pointers, whose bounds only the address sanitiser can check: see docs/reliability.md.
if os.environ.get("MAPSOLVE_SANITIZE"):
    LINK_FLAGS = ["-fsanitize=address,bounds,integer-divide-by-zero", "-fno-sanitize-recover=all"]
    FLAGS = ["-O1", "-g", "-fno-omit-frame-pointer", *LINK_FLAGS]

kernels = [
    Extension(
        ".".join(path.with_suffix("").parts), [path.as_posix()], extra_compile_args=FLAGS, extra_link_args=LINK_FLAGS
    )
    for path in sorted(Path("mapsolve/kernels").rglob("[!_]*.py"))
]
setup(
    ext_modules=cythonize(kernels, build_dir="build/cython", compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": os.cpu_count()}},
)

"""The model files that a batch or a study works on."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mapsolve.formats import READABLE, read, suffix_of
from mapsolve.formats.evidence import read_evidence
from mapsolve.formats.evidence_rows import Evidence
from mapsolve.formats.files import InMemoryFile, PathLike, beside
from mapsolve.formats.output import check_output
from mapsolve.model.graph import FactorGraph
from mapsolve.support.errors import InputError


class ModelFiles(NamedTuple):
    model: PathLike
    evidence: PathLike | None

    def read(self) -> tuple[FactorGraph, Evidence]:
        model = read(self.model)
        return model, read_evidence(self.evidence, model) if self.evidence else {}

    def contents(self) -> list[bytes]:
        return [InMemoryFile.of(path).data for path in self if path]

    def in_memory(self) -> "ModelFiles":
        """With the files' bytes, as the workers of a cluster need not share our disk."""
        return ModelFiles(InMemoryFile.of(self.model), InMemoryFile.of(self.evidence) if self.evidence else None)


def _models_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """All that are not hidden. Links are followed, except those that lead back up."""
    if (real := Path(os.path.realpath(folder))) in above:
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _models_in(path, (*above, real))
        elif suffix_of(path) in READABLE and (path.is_file() or not path.exists()):  # A broken link gets its error.
            yield path


def _find_models(paths: Iterable[PathLike]) -> dict[str, str]:
    """The files named and the models in the folders named, each under its path from its folder, or else as given."""
    found: dict[str, str] = {}
    given = list(dict.fromkeys(map(Path, paths)))
    for path in given:
        try:
            path.stat()
            models = list(_models_in(path)) if path.is_dir() else [path]
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        if not models:
            raise InputError(f"{path}: the folder holds no model files")
        base = path if len(given) == 1 and path.is_dir() else None
        found |= {(file.relative_to(base) if base else file).as_posix(): str(file) for file in models}
    return found


def model_files(
    paths: Iterable[PathLike], output: PathLike | None, *, with_evidence: bool = True
) -> dict[str, ModelFiles]:
    """The models found, with their evidence files; `output` must be none of them."""
    files = {
        name: ModelFiles(path, beside(path, ".evid") if with_evidence else None)
        for name, path in _find_models(paths).items()
    }
    check_output("-" if output is None else output, [path for job in files.values() for path in job])
    return files

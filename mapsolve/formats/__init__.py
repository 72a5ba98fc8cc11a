"""Readers and writers. Each loads only when its format is met."""

import math
import os

from mapsolve.formats.files import PathLike, shown_name, split_compression
from mapsolve.model.graph import FactorGraph
from mapsolve.support.checks import check_kind, check_path
from mapsolve.support.errors import InputError

WRITABLE = ("uai", "lg", "wcsp", "cfn", "bif", "xdsl")
READABLE = (*WRITABLE, "wcnf", "cnf", "opb", "wbo", "net", "hugin", "xmlbif", "bifxml", "xml")
# Files of other solvers, which would otherwise be tried as UAI.
_UNSUPPORTED = {
    "qpbo": "quadratic pseudo-Boolean",
    "qubo": "qbsolv",
    "pre": "pedigree",
    "bep": "satellite scheduling",
    "erg": "Ergo",
    "dne": "Netica",
    "dsc": "MSBN",
    "lp": "linear program",
    "mps": "linear program",
}


def suffix_of(path: PathLike) -> str:
    """The suffix before any compression suffix, in lower case and without its dot."""
    return os.path.splitext(split_compression(path)[0])[1][1:].lower()


def _check_arguments(path: PathLike, format: str | None) -> None:
    check_path("path", path)
    if format is not None:
        check_kind("format", format, str, "the name of a format")


def _chosen(path: PathLike, format: str | None, known: tuple[str, ...], verb: str) -> str:
    name = (format or suffix_of(path) or "uai").lower()
    if name not in known:
        raise InputError(f"{shown_name(path)}: cannot {verb} the format {name!r}; choose from {', '.join(known)}")
    return name


def _read_unknown(path: PathLike) -> FactorGraph:
    """A file whose suffix names no format is tried as UAI."""
    suffix, choice = suffix_of(path), f"choose from {', '.join(READABLE)}"
    if path != "-" and os.path.isdir(path):
        raise InputError(f"{shown_name(path)}: this is a folder, which only batch and study take")
    if kind := _UNSUPPORTED.get(suffix):
        advice = "in Python, from_qubo takes the matrix" if suffix == "qubo" else choice
        raise InputError(f"{shown_name(path)}: cannot read {kind} (.{suffix}) files; {advice}")
    try:
        return read(path, "uai")
    except InputError as error:
        if "MARKOV or BAYES" not in str(error):
            raise
        raise InputError(f"{error}; if the file is not UAI, name its format: {choice}") from None


def read(path: PathLike, format: str | None = None) -> FactorGraph:
    """Read a model in `format`, or else the one that its suffix names, or else UAI. `-` is standard input."""
    _check_arguments(path, format)
    if format is None and suffix_of(path) not in READABLE:
        return _read_unknown(path)
    match name := _chosen(path, format, READABLE, "read"):
        case "uai" | "lg":
            from mapsolve.formats.uai import read_uai

            return read_uai(path, log=name == "lg")
        case "wcsp":
            from mapsolve.formats.wcsp import read_wcsp

            return read_wcsp(path)
        case "cfn":
            from mapsolve.formats.cfn import read_cfn

            return read_cfn(path)
        case "wcnf" | "cnf":
            from mapsolve.formats.wcnf import read_wcnf

            return read_wcnf(path, cnf=name == "cnf")
        case "opb" | "wbo":
            from mapsolve.formats.opb import read_opb

            return read_opb(path)
        case "bif":
            from mapsolve.formats.bif import read_bif

            return read_bif(path)
        case "net" | "hugin":
            from mapsolve.formats.hugin import read_net

            return read_net(path)
    from mapsolve.formats.xml_networks import read_xdsl, read_xmlbif

    return read_xdsl(path) if name == "xdsl" else read_xmlbif(path)


def write(model: FactorGraph | PathLike, path: PathLike, format: str | None = None) -> list[str]:
    """Write a model in `format`, or else the one that the suffix names, and return what the file could not hold."""
    from mapsolve.formats import cfn_output, network_output, uai, wcsp_output
    from mapsolve.formats.sources import as_model

    _check_arguments(path, format)
    name, model = _chosen(path, format, WRITABLE, "write"), as_model(model)
    losses = []
    if name in ("uai", "lg", "wcsp") and (model.variables.are_named or model.variables.have_named_states):
        losses.append("names are replaced by positions")
    if name == "cfn":
        return losses + cfn_output.write_cfn(model, path)
    if name == "wcsp":
        return losses + wcsp_output.write_wcsp(model, path)
    if name in ("uai", "lg"):
        losses += uai.write_uai(model, path, log=name == "lg")
    else:
        losses += (network_output.write_bif if name == "bif" else network_output.write_xdsl)(model, path)
    if model.objective_sign:
        losses.append(f"each cost c becomes the log value {'-' * (model.objective_sign < 0)}c")
    if model.floor > -math.inf:
        losses.append("the limit on the total is dropped")
    return losses

"""MAP inference in discrete factor graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that a small job pays only for the modules that it needs.
_HOMES = {
    "BayesianNetwork": "model.networks",
    "Factor": "model.factor",
    "FactorGraph": "model.graph",
    "InputError": "support.errors",
    "JunctionTree": "queries.junction",
    "LimitError": "support.errors",
    "MapsolveError": "support.errors",
    "Marginals": "model.marginals",
    "MarkovChain": "model.chain",
    "MarkovRandomField": "model.networks",
    "OutputError": "support.errors",
    "Progress": "model.result",
    "Result": "model.result",
    "Samples": "model.samples",
    "Solver": "queries.solve",
    "Status": "model.result",
    "batch": "jobs.batches",
    "belief_propagation": "queries.propagation",
    "conflict": "queries.conflict",
    "cross_check": "queries.check",
    "d_separated": "structure.separation",
    "elimination_cliques": "structure.cliques",
    "elimination_order": "structure.cliques",
    "elimination_trace": "structure.cliques",
    "explain": "queries.explain",
    "from_dimod": "model.energies",
    "from_ising": "model.energies",
    "from_pgmpy": "formats.pgmpy_models",
    "from_qubo": "model.energies",
    "induced_width": "structure.cliques",
    "info": "queries.info",
    "integer_program": "queries.program",
    "joint_marginal": "queries.sums",
    "log_partition": "queries.sums",
    "log_partition_bounds": "queries.bounds",
    "marginal_map": "queries.marginal_map",
    "marginals": "queries.sums",
    "markov_blanket": "structure.separation",
    "max_marginals": "queries.sums",
    "maximum_cardinality_search": "structure.graphs",
    "moral_graph": "structure.graphs",
    "probability": "queries.sums",
    "prune": "structure.separation",
    "read": "formats",
    "read_certificate": "formats.certificates",
    "read_evidence": "formats.evidence",
    "read_query": "formats.query",
    "relax": "queries.relax",
    "sample": "queries.sampling",
    "separated": "structure.separation",
    "solve": "queries.solve",
    "solve_many": "queries.many",
    "solve_on_cluster": "jobs.cluster_solve",
    "study": "studies.study",
    "tightness": "studies.tightness",
    "to_pgmpy": "formats.pgmpy_models",
    "top": "queries.top",
    "triangulate": "structure.graphs",
    "verify": "queries.verify",
    "write": "formats",
    "write_certificate": "formats.certificates",
}
_MODULES = ("generate", "plots")
__all__ = [*_HOMES, *_MODULES]
_HOMES["DimodSampler"] = "queries.dimod_sampler"  # It needs an extra, so `import *` must leave it out.

if TYPE_CHECKING:
    from mapsolve import generate as generate
    from mapsolve import plots as plots
    from mapsolve.formats import read as read
    from mapsolve.formats import write as write
    from mapsolve.formats.certificates import read_certificate as read_certificate
    from mapsolve.formats.certificates import write_certificate as write_certificate
    from mapsolve.formats.evidence import read_evidence as read_evidence
    from mapsolve.formats.pgmpy_models import from_pgmpy as from_pgmpy
    from mapsolve.formats.pgmpy_models import to_pgmpy as to_pgmpy
    from mapsolve.formats.query import read_query as read_query
    from mapsolve.jobs.batches import batch as batch
    from mapsolve.jobs.cluster_solve import solve_on_cluster as solve_on_cluster
    from mapsolve.model.chain import MarkovChain as MarkovChain
    from mapsolve.model.energies import from_dimod as from_dimod
    from mapsolve.model.energies import from_ising as from_ising
    from mapsolve.model.energies import from_qubo as from_qubo
    from mapsolve.model.factor import Factor as Factor
    from mapsolve.model.graph import FactorGraph as FactorGraph
    from mapsolve.model.marginals import Marginals as Marginals
    from mapsolve.model.networks import BayesianNetwork as BayesianNetwork
    from mapsolve.model.networks import MarkovRandomField as MarkovRandomField
    from mapsolve.model.result import Progress as Progress
    from mapsolve.model.result import Result as Result
    from mapsolve.model.result import Status as Status
    from mapsolve.model.samples import Samples as Samples
    from mapsolve.queries.bounds import log_partition_bounds as log_partition_bounds
    from mapsolve.queries.check import cross_check as cross_check
    from mapsolve.queries.conflict import conflict as conflict
    from mapsolve.queries.dimod_sampler import DimodSampler as DimodSampler
    from mapsolve.queries.explain import explain as explain
    from mapsolve.queries.info import info as info
    from mapsolve.queries.junction import JunctionTree as JunctionTree
    from mapsolve.queries.many import solve_many as solve_many
    from mapsolve.queries.marginal_map import marginal_map as marginal_map
    from mapsolve.queries.program import integer_program as integer_program
    from mapsolve.queries.propagation import belief_propagation as belief_propagation
    from mapsolve.queries.relax import relax as relax
    from mapsolve.queries.sampling import sample as sample
    from mapsolve.queries.solve import Solver as Solver
    from mapsolve.queries.solve import solve as solve
    from mapsolve.queries.sums import joint_marginal as joint_marginal
    from mapsolve.queries.sums import log_partition as log_partition
    from mapsolve.queries.sums import marginals as marginals
    from mapsolve.queries.sums import max_marginals as max_marginals
    from mapsolve.queries.sums import probability as probability
    from mapsolve.queries.top import top as top
    from mapsolve.queries.verify import verify as verify
    from mapsolve.structure.cliques import elimination_cliques as elimination_cliques
    from mapsolve.structure.cliques import elimination_order as elimination_order
    from mapsolve.structure.cliques import elimination_trace as elimination_trace
    from mapsolve.structure.cliques import induced_width as induced_width
    from mapsolve.structure.graphs import maximum_cardinality_search as maximum_cardinality_search
    from mapsolve.structure.graphs import moral_graph as moral_graph
    from mapsolve.structure.graphs import triangulate as triangulate
    from mapsolve.structure.separation import d_separated as d_separated
    from mapsolve.structure.separation import markov_blanket as markov_blanket
    from mapsolve.structure.separation import prune as prune
    from mapsolve.structure.separation import separated as separated
    from mapsolve.studies.study import study as study
    from mapsolve.studies.tightness import tightness as tightness
    from mapsolve.support.errors import InputError as InputError
    from mapsolve.support.errors import LimitError as LimitError
    from mapsolve.support.errors import MapsolveError as MapsolveError
    from mapsolve.support.errors import OutputError as OutputError


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"mapsolve.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'mapsolve' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"mapsolve.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

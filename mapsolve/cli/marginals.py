"""`mapsolve marginals`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import click

from mapsolve.cli import common
from mapsolve.cli.named import soft_evidence, variables_named
from mapsolve.formats.results import write_marginals
from mapsolve.model.marginals import Marginals
from mapsolve.model.result import finite_or_none
from mapsolve.queries.sums import joint_marginal, marginals, max_marginals
from mapsolve.support.errors import InputError

_UNUSED_OPTIONS = {"exact": ("count", "seed"), "bp": ("count", "seed", "memory_limit")}
_EXAMPLES = """\b
Examples:
  mapsolve marginals model.uai --output model.uai.MAR
  mapsolve marginals asia.bif --given xray=yes --variable lung --variable tub --joint
  mapsolve marginals wide.uai --method bp
"""


@click.command("marginals", epilog=_EXAMPLES)
@common.takes_model
@common.soft_option
@common.variable_option
@click.option("--joint", is_flag=True, help="One table over the variables asked about.")
@click.option("--max", "maximize", is_flag=True, help="Max-marginals: the best log value with each state.")
@click.option(
    "--method",
    type=click.Choice(["exact", "bp", "gibbs", "weighting"]),
    default="exact",
    help="Default: exact. The others approximate: belief propagation, or sampling.",
)
@click.option("--count", type=click.IntRange(1), default=10_000, metavar="N", help="Samples. Default: 10000.")
@common.seed_option
@common.memory_limit_option
@common.output_option
def command(job: common.Job, soft: list[str], names: list[str], joint: bool, output: str | None, **options: Any) -> int:
    """Give each variable's posterior distribution."""
    job.check_outputs(output)
    common.refuse_options(f"the method {options['method']}", *_UNUSED_OPTIONS.get(options["method"], ()))
    chosen, likelihoods = variables_named(job, names, "--variable"), soft_evidence(job, soft)
    if output is not None and (chosen or options["maximize"]):
        raise InputError(
            "--output holds the probabilities of all variables, so it goes with neither --variable nor --max"
        )
    if joint:
        if not chosen or options["maximize"] or options["method"] != "exact":
            raise InputError("--joint needs --variable and the method exact, and does not go with --max")
        table = joint_marginal(
            job.model, chosen, job.evidence, soft_evidence=likelihoods, memory_limit=options["memory_limit"]
        )
        answer = {"variables": list(map(str, chosen)), "joint": table.table.tolist(), "exact": True}
        job.emit(answer, table.rows)
        return 0
    found = _compute(job, chosen, likelihoods, **options)
    rows = {name: found[name] for name in chosen or found}
    numbers = [list(map(finite_or_none, row.values())) for row in rows.values()]
    answer = {"max_marginals" if options["maximize"] else "marginals": numbers, "variables": list(map(str, rows))}
    if job.model.variables.have_named_states:
        answer["state_names"] = [list(map(str, row)) for row in rows.values()]
    with job.writing(output, lambda path: write_marginals(path, found.arrays)):
        job.emit(answer | {"exact": found.exact, "converged": found.converged}, lambda: _describe(found, rows))
    return 0


def _compute(
    job: common.Job,
    chosen: list[Hashable],
    likelihoods: dict[Hashable, list[float]],
    method: str,
    maximize: bool,
    count: int,
    seed: int,
    memory_limit: str | None,
) -> Marginals:
    if method == "bp":
        from mapsolve.queries.propagation import belief_propagation

        return belief_propagation(job.model, job.evidence, soft_evidence=likelihoods, maximize=maximize)
    options: dict[str, Any] = {"soft_evidence": likelihoods, "memory_limit": memory_limit}
    if method == "exact":
        if maximize:
            return max_marginals(job.model, job.evidence, **options)
        return marginals(job.model, job.evidence, variables=chosen or None, **options)
    if maximize:
        raise InputError("--max needs the method exact or bp")
    from mapsolve.cli.sample import draw

    return draw(job, count=count, method=method, seed=seed, **options).marginals()


def _describe(found: Marginals, rows: dict[Hashable, dict[Hashable, float]]) -> Iterator[str]:
    convergence = {None: "", True: " (converged)", False: " (did not converge)"}[found.converged]
    yield f"exact        {'yes' if found.exact else 'no' + convergence}"
    for name, row in rows.items():
        yield common.shown(f"{name!s:<12} " + "  ".join(f"{state}={value:.6g}" for state, value in row.items()))

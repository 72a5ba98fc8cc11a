"""`mapsolve solve`."""

from __future__ import annotations

import sys
from typing import Any

import click

from mapsolve.cli import common
from mapsolve.cli.progress import solve_progress
from mapsolve.formats.results import write_map
from mapsolve.model.result import Result
from mapsolve.queries.evidence import SoftEvidence, hard_evidence, log_likelihoods, only_exclude
from mapsolve.queries.options import make_limits
from mapsolve.queries.solve import METHODS, solve
from mapsolve.support.display import listing, text_table
from mapsolve.support.errors import InputError

_MOST_ON_A_TERMINAL = 200
# Nobody asked for a conflict, so the search for one gets a few seconds, or a few times what the solve took.
_LEAST_CONFLICT_SECONDS, _CONFLICT_SOLVES = 3.0, 3
_EXAMPLES = """\b
Examples:
  mapsolve solve model.uai --time-limit 20
  mapsolve solve alarm.bif --given HRBP=HIGH --json
  mapsolve solve costs.wcsp --output best.MAP
  mapsolve solve costs.wcsp --start best.MAP --time-limit 60 --verbose
"""


@click.command("solve", epilog=_EXAMPLES)
@common.takes_model
@common.soft_option
@click.option("--method", type=click.Choice(METHODS), default="auto", show_default=True, help="What runs.")
@common.time_limit_option
@click.option("--gap", type=click.FloatRange(0), metavar="G", help="Stop once bound and value are this close.")
@common.threads_option
@common.memory_limit_option
@common.seed_option
@common.output_option
@click.option("--start", type=common.FILE, metavar="FILE", help="Improve on the assignment in this result file.")
@click.option("--verbose", is_flag=True, help="Also show what presolve and each engine did.")
@click.option("--explain", is_flag=True, help="List the factors that lose most, such as violated clauses.")
@click.option("--top", type=click.IntRange(1), metavar="M", help="List the M best assignments.")
@click.option("--distance", type=click.IntRange(1), metavar="D", help="With --top: differ in at least D variables.")
@click.option("--variable", "names", multiple=True, metavar="NAME", help="With --top: differ in these; repeatable.")
@click.option("--certificate", type=common.FILE, metavar="FILE", help="Write a proof for `mapsolve verify`.")
@common.scheduler_option
def command(
    job: common.Job, time_limit: float | None, output: str | None, scheduler: str | None, **options: Any
) -> int:
    """Find the most probable assignment of all variables."""
    listing = {name: options.pop(name) for name in ("top", "distance", "names")}
    proof_path, start_path, explaining, verbose = map(options.pop, ("certificate", "start", "explain", "verbose"))
    job.check_outputs(output, proof_path)
    if soft := options.pop("soft"):
        from mapsolve.cli.named import soft_evidence

        options["soft_evidence"] = soft_evidence(job, soft)
    if proof_path is not None:
        if any(listing.values()) or scheduler or proof_path == "-":
            raise InputError("--certificate needs a file's name, and goes with neither --top nor --scheduler")
        options["certificate"] = True
    if any(listing.values()):
        from mapsolve.cli.top import list_top

        common.refuse_options("--top", "explain", "start", "verbose")
        return list_top(job, output, time_limit, options | {"scheduler": scheduler}, *listing.values())
    if scheduler is not None:
        common.refuse_options("--scheduler", "start", "verbose")
    if start_path is not None:
        from mapsolve.formats.assignments import read_assignment

        options["start"] = read_assignment(start_path, job.model.variables)
    with solve_progress(_objective_sign(job, options.get("soft_evidence"))) as show:
        options |= {"time_limit": common.time_left(time_limit), "on_progress": show}
        if scheduler is None:
            result = solve(job.model, job.evidence, **options)
        else:
            result = _on_cluster(job, scheduler, **options)
    found = result.states is not None
    with (
        job.writing(proof_path, lambda path: _write_proof(result, path)),
        job.writing(output, lambda path: write_map(path, result.to_dict()["states"]), found=found),
    ):
        more, lines = _reasons(job, result, explaining, time_limit, options)
        if verbose and result.statistics:
            more["statistics"] = result.statistics.to_dict()
            lines += ["", str(result.statistics)]
        job.emit(result.to_dict() | _by_name(job, result) | more, lambda: [_describe(job, result), *lines])
    return 130 if result.stopped_by == "interrupt" else int(not found)


def _objective_sign(job: common.Job, soft_evidence: SoftEvidence | None) -> int | None:
    """With likelihoods, values are no longer a file's costs."""
    return job.model.objective_sign if only_exclude(log_likelihoods(job.model.variables, soft_evidence)) else None


def _reasons(
    job: common.Job, result: Result, explaining: bool, time_limit: float | None, options: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """What the answer pays for, or which observations clash: as JSON, and as lines."""
    if explaining and result.states is not None:
        from mapsolve.queries.explain import explain

        explanation = explain(job.model, result)
        return {"explanation": explanation.to_dict()}, ["", str(explanation)]
    if result.status != "infeasible":
        return {}, []
    if not (evidence := hard_evidence(job.model.variables, job.evidence, options.get("soft_evidence"))):
        return {}, []
    from mapsolve.queries.conflict import narrowed

    seconds = max(_LEAST_CONFLICT_SECONDS, _CONFLICT_SOLVES * result.seconds)
    seconds = seconds if (left := common.time_left(time_limit)) is None else min(seconds, left)
    clash = narrowed(job.model, evidence, make_limits(seconds, options["threads"], options["memory_limit"]))
    named = {str(name): _spelled(state) for name, state in clash.items()}
    text = " ".join(map("=".join, named.items())) or "none: the model has no solution, whatever the evidence"
    text += " (some of these may not be needed)" if clash.stopped_by else ""
    return {"conflict": named, "conflict_is_minimal": not clash.stopped_by}, [text_table([("conflict", text)])]


def _spelled(state: object) -> str:
    return f"{{{','.join(sorted(map(str, state)))}}}" if isinstance(state, set) else str(state)


def _write_proof(result: Result, path: str) -> None:
    from mapsolve.formats.certificates import write_certificate

    assert result.certificate is not None
    write_certificate(result.certificate, path)


def _on_cluster(job: common.Job, scheduler: str, method: str, **options: Any) -> Result:
    from mapsolve.jobs.cluster_solve import solve_on_cluster

    if method != "auto":
        raise InputError(f"--scheduler goes with the method auto, not {method}")
    return solve_on_cluster(job.model, scheduler, job.evidence, **options)


def _by_name(job: common.Job, result: Result) -> dict[str, Any]:
    """For JSON, where the indices in `states` are not the names."""
    variables = job.model.variables
    if not (job.as_json and (variables.are_named or variables.have_named_states) and result.assignment):
        return {}
    return {"assignment": {str(name): state for name, state in result.assignment.items()}}


def _describe(job: common.Job, result: Result) -> str:
    most = _MOST_ON_A_TERMINAL if sys.stdout.isatty() else None
    rows = result.summary(most)
    if job.format in ("wcnf", "cnf") and result.states is not None:  # These files count from 1, and we do from 0.
        literals = (number if state else -number for number, state in enumerate(result.states.tolist(), 1))
        rows.append(("literals", listing(literals, len(result.states), most, " ")))
    return text_table(rows)

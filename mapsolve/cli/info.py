"""`mapsolve info`."""

from __future__ import annotations

import click

from mapsolve.cli import common
from mapsolve.model.limits import format_bytes
from mapsolve.queries.info import Info, info
from mapsolve.structure.cliques import clique_tree, elimination_order, elimination_trace
from mapsolve.structure.orders import best_plan
from mapsolve.support.display import text_table

_EXAMPLES = """\b
Examples:
  mapsolve info model.uai
  mapsolve info alarm.bif --given HRBP=HIGH --json
"""


@click.command("info", epilog=_EXAMPLES)
@common.takes_model
@click.option("--cliques", is_flag=True, help="Also list the junction tree, which serves any evidence.")
@click.option("--trace", is_flag=True, help="Also list the steps of an elimination.")
def command(job: common.Job, cliques: bool, trace: bool) -> int:
    """Show a model's sizes, and what elimination would cost."""
    model, facts = job.model, info(job.model, job.evidence)
    lists: dict[str, list[str]] = {}
    if cliques:
        tree = clique_tree(best_plan(model.compact), model.variables)
        lists["cliques"] = [f"{index}: {clique}" for index, clique in enumerate(tree)]
    if trace:
        lists["trace"] = elimination_trace(model, elimination_order(model), job.evidence).split("\n")
    lines = [common.shown(line) for listed in lists.values() for line in ["", *listed]]
    job.emit(facts._asdict() | lists, lambda: [_describe(facts), *lines])
    return 0


def _describe(facts: Info) -> str:
    about = "" if facts.fully_priced else "at least "
    return text_table(
        [
            ("variables", f"{facts.variables:,}, with up to {facts.largest_domain:,} states"),
            ("factors", f"{facts.factors:,}, with up to {facts.largest_arity} variables"),
            ("entries", f"{facts.entries:,}, of which {facts.zeros:,} are zero"),
            ("observed", f"{facts.observed:,}, which leaves {facts.free_variables:,} free"),
            ("components", f"{facts.components:,}"),
            ("width", f"{about}{facts.induced_width:,} (induced by the best order found)"),
            (
                "elimination",
                f"{about}{facts.elimination_work:.3g} table entries, {format_bytes(facts.elimination_bytes)}",
            ),
            ("marginals", f"{about}{format_bytes(facts.marginals_bytes)}"),
        ]
    )

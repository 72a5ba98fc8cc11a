"""Writing .cfn files, as strict JSON."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain

import numpy as np

from mapsolve.formats.cfn_kinds import functions_and_tables
from mapsolve.formats.costs import affordable_decimals, largest_total
from mapsolve.formats.files import PathLike
from mapsolve.formats.output import create_text
from mapsolve.formats.text import as_tables, lines, names_as_text, pieces, plain_cost, with_constant_as_factor
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.support.arrays import Floats, Ints

_LARGEST_TOTAL = 1e17  # toulbar2 adds costs in 64-bit integers.
_LARGEST_LIMIT = 512_409_557_603_043_100  # In units of the last decimal place; toulbar2 refuses more.
_NOT_IN_A_NAME = re.compile(r'^[0-9+.-]|[\s\x00-\x1f/#\[\]{}:,"\\]')


def _quoted(name: str) -> str:
    """A JSON string, with escapes for the characters that toulbar2 does not allow in a name."""
    return '"' + _NOT_IN_A_NAME.sub(lambda found: f"\\u{ord(found[0]):04x}", name) + '"'


def _limit(flat: FlatModel, floor: float, sign: int) -> tuple[str, list[str]]:
    """The file's `mustbe`, whose decimal places are all that toulbar2 keeps of a cost, and what toulbar2 gets wrong."""
    beyond_all = math.ceil(largest_total(flat) * (1 + 1e-9)) + 1.0
    decimals, exact = affordable_decimals(flat, _LARGEST_TOTAL / beyond_all)
    if floor < -beyond_all and -floor * 10**decimals > _LARGEST_LIMIT:  # It never binds, so a nearer one is the same.
        floor = -beyond_all
    limit = Decimal(str(sign * floor + 0.0))
    decimals = max(decimals, len(f"{limit:f}".partition(".")[2].rstrip("0")))
    notes = [f"toulbar2 will cut each cost to {decimals} decimal places"] * (not exact)
    if -1 < limit < 0 or abs(limit).scaleb(decimals) > _LARGEST_LIMIT:
        notes.append("toulbar2 will misread the limit, as it does any between -1 and 0 or of over 17 digits")
    return f"{'<' if sign < 0 else '>'}{limit:.{decimals}f}", notes


def write_cfn(model: FactorGraph, path: PathLike) -> list[str]:
    flat, variables, sign = with_constant_as_factor(model.compact), model.variables, model.objective_sign or 1
    mustbe, notes = _limit(flat, model.floor, sign)
    names, states, losses = names_as_text(variables)
    domains = [
        f"[{', '.join(map(_quoted, states[index]))}]" if index in states else str(variables.size(index))
        for index in range(len(variables))
    ]
    if variables.are_named:
        domains = [f"{_quoted(name)}: {domain}" for name, domain in zip(names, domains, strict=True)]
    # An index would be taken for the variable that has it as its name.
    words = list(map(_quoted, names) if any(map(str.isdecimal, names)) else map(str, range(len(variables))))
    functions, tables = functions_and_tables(flat, sign, words)
    tables = as_tables(tables, path)
    opening, closing = "{}" if variables.are_named else "[]"
    with create_text(path) as file:
        file.write(f'{{\n"problem": {{"name": "model", "mustbe": "{mustbe}"}},\n')
        file.write(f'"variables": {opening}\n' + ",\n".join(domains) + f'\n{closing},\n"functions": {{')
        for number, function in enumerate(chain(_table_functions(tables, sign, words), functions)):
            file.write(f'{"," * (number > 0)}\n"f{number}": {{{function}}}')
        file.write("\n}\n}\n")
    return losses + notes


def _cost_lists(costs: Floats, starts: Ints) -> list[str]:
    """Each table's costs, without the exponents that toulbar2 cannot read."""
    needs_zeros = (costs != 0) & ~((np.abs(costs) > 1e-5) & (np.abs(costs) < 1e15))
    text = lines(np.where(needs_zeros, np.nan, costs), starts[1:]).decode().replace(" ", ",").replace("null", "%s")
    return (text % tuple(map(plain_cost, costs[needs_zeros].tolist()))).splitlines()


def _table_functions(flat: FlatModel, sign: int, words: list[str]) -> Iterator[str]:
    # The last user of a table lists it, as the format can only refer forwards. toulbar2 shares only tables of
    # two or three variables.
    last_user = {table: factor for factor, table in enumerate(flat.table_of.tolist())}
    scope_start, scope_vars = flat.scope_start.tolist(), [words[v] for v in flat.scope_vars.tolist()]
    for factors, starts, values in pieces(flat):
        lists = _cost_lists(sign * values + 0.0, starts)
        for factor, table, costs in zip(factors.tolist(), flat.table_of[factors].tolist(), lists, strict=True):
            scope = scope_vars[scope_start[factor] : scope_start[factor + 1]]
            listed = f'"f{last_user[table]}"' if last_user[table] > factor and len(scope) in (2, 3) else f"[{costs}]"
            yield f'"scope": [{", ".join(scope)}], "costs": {listed}'

"""toulbar2's .wcsp format: whole costs, 0 or more, whose total is minimised and must stay below a limit."""

import math
import os
import re
from fractions import Fraction

import numpy as np

from mapsolve.formats.costs import SparseTable, affordable_decimals, cost_model, largest_total
from mapsolve.formats.files import PathLike, read_padded, scan
from mapsolve.formats.output import create
from mapsolve.kernels.io.cost_files import WcspFunctions
from mapsolve.kernels.io.scanner import PADDING, Scanner
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MOST_STATES, require_entries
from mapsolve.model.variables import Variables
from mapsolve.support.errors import InputError

_LARGEST_TOTAL = 1e15  # Sums of whole numbers below this are exact in floating point.
_LARGEST_LIMIT = 2**63 - 1024  # The last float that a 64-bit integer holds.
# The name may hold any character. A line that begins with "#" is a comment unless four numbers follow its first word.
_UP_TO_END_OF_NAME = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#(?!\S*+(?:[ \t]++\d++){4}[ \t]*+[\r\n])[^\r\n]*+)*+[^\s\0]*")


def _upper_bound(scanner: Scanner) -> int:
    word = scanner.peek()
    scanner.integer("the upper bound")
    if len(word) > 100:
        raise InputError("the upper bound must be below 1e100")
    return int(word)


def read_wcsp(path: PathLike) -> FactorGraph:
    text = read_padded(path)
    with scan(path, text) as scanner:
        if name := _UP_TO_END_OF_NAME.match(text[:-PADDING].data):
            scanner.skip_to(name.end())
        variable_count = scanner.count("the number of variables")
        scanner.integer("the largest number of states")
        function_count = scanner.count("the number of cost functions")
        limit = _upper_bound(scanner)
        # 2^53 + 1 lies halfway between two doubles, and only the larger admits a total of 2^53.
        floor = 0.0 - (limit + (limit == 2**53 + 1))
        sizes = scanner.sizes(variable_count, MOST_STATES)
        functions = WcspFunctions(scanner, sizes, limit)
        *structure, table_start, positions, costs, defaults, sparse = functions.read(function_count)
        if not scanner.at_end():
            raise scanner.unexpected(f"the end of the file after {function_count} cost functions")
        require_entries(table_start[-1])
        values = np.repeat(0.0 - defaults, np.diff(table_start))
        values[positions] = 0.0 - costs
        scope_start, scope_vars, table_of = structure
        flat = FlatModel(sizes, scope_start, scope_vars, table_of, table_start, values)
        tables = [
            SparseTable(scope, 0.0 - default if -default > floor else -math.inf, tuples, 0.0 - listed)
            for scope, default, tuples, listed in sparse
        ]
        variables = Variables()
        variables.add_sizes(sizes)
        return cost_model(variables, flat, tables, sign=-1, floor=floor)


def write_wcsp(model: FactorGraph, path: PathLike) -> list[str]:
    from mapsolve.formats.text import lines, with_constant_as_factor
    from mapsolve.kernels.io.writing import WcspLines

    flat = with_constant_as_factor(model.flat)
    decimals, exact = affordable_decimals(flat, _LARGEST_TOTAL / max(largest_total(flat), 1e-20))
    scale = 10**decimals
    shifts = np.rint(flat.ranges.greatest.clip(0) * scale)
    costs = np.repeat(shifts, np.diff(flat.table_start)) - np.rint(flat.values * scale)
    offset = int(math.fsum(shifts[flat.table_of].tolist()))
    worst = np.maximum.reduceat(np.where(costs < np.inf, costs, 0), flat.table_start[:-1])
    above_all = math.floor(math.fsum(worst[flat.table_of].tolist()) * (1 + 2.0**-51)) + 1
    wanted = above_all if model.floor == -math.inf else max(0, math.ceil(offset - Fraction(str(model.floor)) * scale))
    if min(wanted, above_all) > _LARGEST_LIMIT:
        raise InputError(f"{os.fspath(path)}: totals of over 63 bits need the .cfn or .LG format")
    limit = min(wanted, _LARGEST_LIMIT)
    functions = WcspLines(flat, costs.clip(max=_LARGEST_LIMIT).astype(np.int64).clip(max=limit))
    with create(path) as file:
        file.write(b"model %d %d %d %d\n" % (flat.variable_count, flat.sizes.max(initial=0), flat.factor_count, limit))
        file.write(lines(flat.sizes))
        file.writelines(lines(*piece) for piece in iter(functions.next_piece, None))
    losses = []
    if scale > 1 or offset or model.objective_sign != -1:
        losses.append(f"costs are whole numbers, 0 or more: log value = {offset / scale!r} - cost / {scale:,}")
    if not exact:
        losses.append(f"each entry is rounded to a multiple of {1 / scale:g}")
    return losses

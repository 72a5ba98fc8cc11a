"""toulbar2's .wcsp format: whole costs, 0 or more, whose total is minimised and must stay below a limit."""

import math

import numpy as np

from mapsolve.formats.costs import SparseTable, affordable_decimals, cost_model, exact_decimals
from mapsolve.formats.files import PathLike, scan
from mapsolve.formats.output import create
from mapsolve.kernels.io.cost_files import WcspFunctions
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MOST_STATES, require_entries
from mapsolve.model.variables import Variables

_LARGEST_TOTAL = 1e15  # Sums of whole numbers below this are exact in floating point.
_LARGEST_LIMIT = 2**63 - 1024  # The last float that a 64-bit integer holds.


def read_wcsp(path: PathLike) -> FactorGraph:
    with scan(path) as scanner:
        scanner.word()  # The problem's name.
        variable_count = scanner.count("the number of variables")
        scanner.integer("the largest number of states")
        function_count = scanner.count("the number of cost functions")
        floor = 0.5 - scanner.integer("the upper bound")
        sizes = scanner.sizes(variable_count, MOST_STATES)
        *structure, table_start, defaults, positions, costs, sparse = WcspFunctions(scanner, sizes).read(function_count)
        if not scanner.at_end():
            raise scanner.unexpected(f"the end of the file after {function_count} cost functions")
        require_entries(table_start[-1])
        values = np.repeat(0.0 - defaults, np.diff(table_start))
        values[positions] = 0.0 - costs
        scope_start, scope_vars, table_of = structure
        flat = FlatModel(sizes, scope_start, scope_vars, table_of, table_start, values)
        tables = [
            SparseTable(scope, -default if -default > floor else -math.inf, tuples, 0.0 - listed)
            for scope, default, tuples, listed in sparse
        ]
        variables = Variables()
        variables.add_sizes(sizes)
        return cost_model(variables, flat, tables, sign=-1, floor=floor)


def write_wcsp(model: FactorGraph, path: PathLike) -> list[str]:
    from mapsolve.formats.text import lines, with_constant_as_factor
    from mapsolve.kernels.io.writing import WcspLines

    flat = with_constant_as_factor(model.flat)
    shifts = flat.ranges.greatest.clip(0)
    costs = np.repeat(shifts, np.diff(flat.table_start)) - flat.values
    most = affordable_decimals(flat, _LARGEST_TOTAL)
    exact = exact_decimals(flat.values[flat.values > -np.inf], most)
    scale, offset = 10 ** (most if exact is None else exact), float(shifts[flat.table_of].sum())
    costs = np.rint(costs * scale)
    worst = np.maximum.reduceat(np.where(costs < np.inf, costs, 0), flat.table_start[:-1])
    above_all = math.floor(math.fsum(worst[flat.table_of].tolist()) * (1 + 2.0**-51)) + 1
    wanted = above_all if model.floor == -math.inf else max(0, math.ceil((offset - model.floor) * scale))
    limit = min(wanted, _LARGEST_LIMIT)
    functions = WcspLines(flat, costs.clip(max=_LARGEST_LIMIT).astype(np.int64).clip(max=limit))
    with create(path) as file:
        file.write(b"model %d %d %d %d\n" % (flat.variable_count, flat.sizes.max(initial=0), flat.factor_count, limit))
        file.write(lines(flat.sizes))
        file.writelines(lines(*piece) for piece in iter(functions.next_piece, None))
    losses = []
    if scale > 1 or offset or model.objective_sign != -1:
        losses.append(f"costs are whole numbers, 0 or more: log value = {offset!r} - cost / {scale:,}")
    if exact is None:
        losses.append(f"each entry is rounded to a multiple of {1 / scale:g}")
    if limit < min(wanted, above_all):
        losses.append("totals that need over 63 bits become forbidden")
    return losses

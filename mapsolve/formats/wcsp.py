"""toulbar2's .wcsp format: whole costs, 0 or more, whose total is minimised and must stay below a limit."""

import math
import re
from functools import partial

import numpy as np

from mapsolve.formats.constraints import Constraints
from mapsolve.formats.costs import cost_model, sparse_model
from mapsolve.formats.files import PathLike, read_padded, scan
from mapsolve.formats.parameters import Parameters
from mapsolve.kernels.io.cost_files import WcspFunctions
from mapsolve.kernels.io.scanner import PADDING, Scanner
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.kinds.sparse import Sparse
from mapsolve.model.limits import MOST_STATES, require_entries
from mapsolve.model.variables import Variables
from mapsolve.support.errors import InputError

# The name may hold any character. A line that begins with "#" is a comment unless four numbers follow its first word.
_UP_TO_END_OF_NAME = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#(?!\S*+(?:[ \t]++\d++){4}[ \t]*+[\r\n])[^\r\n]*+)*+[^\s\0]*")


def _upper_bound(scanner: Scanner) -> int:
    word = scanner.peek()
    scanner.integer("the upper bound")
    if len(word) > 100:
        raise InputError("the upper bound must be below 1e100")
    return int(word)


def _read_global(scanner: Scanner, constraints: Constraints, scope: list[int]) -> None:
    from mapsolve.formats.global_costs import read_global

    read_global(scanner.word(), scope, Parameters(scanner), constraints)


def read_wcsp(path: PathLike) -> FactorGraph:
    text = read_padded(path)
    with scan(path, text) as scanner:
        if name := _UP_TO_END_OF_NAME.match(text[:-PADDING].data):
            scanner.seek(name.end())
        variable_count = scanner.count("the number of variables")
        scanner.integer("the largest number of states")
        function_count = scanner.count("the number of cost functions")
        limit = _upper_bound(scanner)
        # 2^53 + 1 lies halfway between two doubles, and only the larger admits a total of 2^53.
        floor = 0.0 - (limit + (limit == 2**53 + 1))
        sizes = scanner.sizes(variable_count, MOST_STATES)
        constraints = Constraints(sizes, -floor)
        functions = WcspFunctions(scanner, sizes, limit, partial(_read_global, scanner, constraints))
        *structure, table_start, positions, costs, defaults, sparse = functions.read(function_count)
        if not scanner.at_end():
            raise scanner.unexpected(f"the end of the file after {function_count} cost functions")
        require_entries(table_start[-1])
        values = np.repeat(0.0 - defaults, np.diff(table_start))
        values[positions] = 0.0 - costs
        scope_start, scope_vars, table_of = structure
        flat = FlatModel(sizes, scope_start, scope_vars, table_of, table_start, values)
        tables = [
            (scope, Sparse(tuples, 0.0 - listed, 0.0 - default if -default > floor else -math.inf))
            for scope, default, tuples, listed in sparse
        ]
        variables = Variables()
        variables.add_sizes(sizes)
        return cost_model(variables, [flat, sparse_model(sizes, tables), constraints.model()], sign=-1, floor=floor)

"""Weighted MaxSAT files, with a `p` line or in the 2022 style. Literal v is state 1 of variable v - 1."""

import math
import re
from decimal import Decimal

import numpy as np

from mapsolve.formats.clauses import clause_model
from mapsolve.formats.costs import cost_model
from mapsolve.formats.files import PathLike, scan
from mapsolve.kernels.io.cost_files import Clauses
from mapsolve.kernels.io.scanner import Scanner
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MOST_VARIABLES
from mapsolve.model.variables import Variables
from mapsolve.support.errors import InputError

_NO_TOP = Decimal("inf")
_HEADER = re.compile(r"p (w?)cnf (\d{1,99}) (\d{1,99})(?: ([+-]?\d{1,99}(?:\.\d*)?(?:e[+-]?\d{1,2})?))?", re.ASCII)


def read_wcnf(path: PathLike, *, cnf: bool) -> FactorGraph:
    """`cnf` is whether the file's name suggests that its clauses have no weights."""
    with scan(path, c_comments=True) as scanner:
        has_header = scanner.peek().lower() == "p"
        weighted, declared, expected, top = _header(scanner) if has_header else (True, MOST_VARIABLES, 0, _NO_TOP)
        clauses = Clauses(scanner, top or _NO_TOP)  # toulbar2 takes a top weight of 0 for none.
        weights, starts, literals = clauses.read(weighted, declared)
        if has_header and clauses.count != expected:
            raise InputError(f"the p line promises {expected} clauses, but the file has {clauses.count}")
        if not has_header and not clauses.count:
            raise scanner.unexpected("a clause")
        if cnf and not has_header and not clauses.has_h:
            raise InputError("there is no 'p cnf' line; add it, or name the file .wcnf if each clause has a weight")
        # PySAT's top weight is one more than the sum of the soft ones, even if some are negative.
        if top < 0 or (weights.min(initial=0) < 0 and (not top or clauses.heaviest > float(top))):
            cause = f"beside negative weights, the top weight {top} does not tell which clauses are hard"
            raise InputError(f"{cause}; leave it out, and give those the weight h")
        count = declared if has_header else clauses.variable_count
        del clauses  # Its lists are as large as the arrays.
        variables = Variables()
        variables.add_sizes(sizes := np.full(count, 2))
        falsifying = (literals < 0).view(np.int8)
        indices = np.subtract(np.abs(literals, out=literals), 1, out=literals)
        flat = clause_model(sizes, starts, indices, falsifying, -weights)
        return cost_model(variables, [flat], sign=-1, floor=-math.inf)


def _header(scanner: Scanner) -> tuple[bool, int, int, Decimal]:
    """Whether clauses have weights, the numbers of variables and clauses, and the least weight of a hard one."""
    match = _HEADER.fullmatch(" ".join(scanner.line()).lower())
    if not match or (match[4] and not match[1]):
        raise InputError("expected 'p wcnf VARIABLES CLAUSES [TOP]' or 'p cnf VARIABLES CLAUSES'")
    weighted, variables, clauses, top = match.groups()
    if int(variables) > MOST_VARIABLES:
        raise InputError(f"the number of variables is {variables}, but must be at most {MOST_VARIABLES:,}")
    return bool(weighted), int(variables), int(clauses), Decimal(top or _NO_TOP)

"""Sums of weights as clauses."""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict, deque
from collections.abc import Sequence

from mapsolve.relaxation.cnf.formula import FALSE, TRUE, Formula

# A number that is 0 or one of the keys. Each key's literal is true if the number reaches it.
Term = dict[int, int]


class Totalizer:
    """A tree of partial sums, whose clauses are written only for the totals that are asked about.

    `sums` lists the values that the sum can have, from 0 up, and may stop at the first that reaches a cap.
    Invariant: if the sum reaches `total`, then `outputs[total]` is true. It may be true otherwise too.
    """

    def __init__(self, sums: Sequence[int], outputs: dict[int, int], halves: tuple[Totalizer, ...] = ()) -> None:
        self.sums, self.outputs, self.halves = sums, outputs, halves

    @classmethod
    def term(cls, outputs: Term) -> Totalizer:
        return cls([0, *sorted(outputs)], outputs)

    @classmethod
    def counting(cls, literals: Sequence[int]) -> Totalizer:
        if len(literals) == 1:
            return cls((0, 1), {1: literals[0]})
        middle = len(literals) // 2
        return cls(range(len(literals) + 1), {}, (cls.counting(literals[:middle]), cls.counting(literals[middle:])))

    @classmethod
    def adding(cls, terms: list[Totalizer], cap: int, most_clauses: float) -> Totalizer | None:
        """Good for totals up to `cap`. None if those may take too many clauses."""
        while len(terms) > 1:
            pairs = list(zip(terms[::2], terms[1::2], strict=False))
            most_clauses -= sum(len(left.sums) * len(right.sums) for left, right in pairs)
            if most_clauses < 0:
                return None
            joined = []
            for left, right in pairs:
                sums = sorted({min(first + second, cap) for first in left.sums for second in right.sums})
                joined.append(cls(sums, {}, (left, right)))
            terms = joined + terms[2 * len(pairs) :]
        return terms[0]

    def reaches(self, total: int, formula: Formula) -> int:
        """A literal that is true if the sum is `total` or more."""
        if total <= 0:
            return TRUE
        if total > self.sums[-1]:
            return FALSE
        total = self.sums[bisect.bisect_left(self.sums, total)]
        if total not in self.outputs:
            left, right = self.halves
            self.outputs[total] = output = formula.new_literal()
            least, most = bisect.bisect_left(left.sums, total - right.sums[-1]), bisect.bisect_left(left.sums, total)
            for part in left.sums[least : most + 1]:
                formula.clauses.append((-left.reaches(part, formula), -right.reaches(total - part, formula), output))
        return self.outputs[total]


def limit_by_adders(formula: Formula, terms: list[Term], most: int) -> None:
    """Allow a sum up to `most`.

    Binary addition takes few clauses whatever the weights, but little follows from it until most terms are known.
    """
    columns: dict[int, deque[int]] = defaultdict(deque)
    for term in terms:
        for low, high in itertools.pairwise([0, *sorted(term)]):
            for place in range((high - low).bit_length()):
                if (high - low) >> place & 1:
                    columns[place].append(term[high])
    bits: list[int] = []
    while columns:
        column = columns.pop(len(bits), deque([FALSE]))
        while len(column) > 1:
            digit, carry = _add_bits(formula, [column.popleft() if column else FALSE for _ in range(3)])
            column.append(digit)
            columns[len(bits) + 1].append(carry)
        bits.append(column[0])
    if most < 1 << len(bits):
        ones: list[int] = []  # A bit may exceed the limit's only if a higher one falls short of it.
        for place in reversed(range(len(bits))):
            if most >> place & 1:
                ones.append(-bits[place])
            else:
                formula.clauses.append((*ones, -bits[place]))


def _add_bits(formula: Formula, inputs: list[int]) -> tuple[int, int]:
    digit, carry = formula.new_literal(), formula.new_literal()
    for signs in itertools.product((1, -1), repeat=3):
        others = [-sign * literal for sign, literal in zip(signs, inputs, strict=True)]
        formula.clauses.append((*others, digit if signs.count(1) % 2 else -digit))
    for first, second in itertools.combinations(inputs, 2):
        formula.clauses += [(-first, -second, carry), (first, second, -carry)]
    return digit, carry

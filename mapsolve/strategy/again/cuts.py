"""Branch and cut on a binary pairwise model from the cycles and multipliers of an earlier solve."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.engines.cuts import CutRounds, branch_and_cut, cut_root
from mapsolve.engines.tree import Tree
from mapsolve.kernels.base import Stop
from mapsolve.model.flat import FlatModel
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.relaxation.cut_program import CutProgram
from mapsolve.relaxation.cycles import Cycles
from mapsolve.relaxation.spins import SpinForm, spin_form
from mapsolve.runtime.lattice import in_whole_steps
from mapsolve.runtime.problem import Steps
from mapsolve.strategy.again.whole import Whole, pair_names, places_among
from mapsolve.support.arrays import Floats, Ints

# Of the first balance between dual and primal steps. The multipliers are nearly right, so they should move less.
_WARM_BALANCE = 0.2
_WARM_REACH = 10  # Nodes in a first search for cycles. Most long ones are there already.


class Cuts(NamedTuple):
    """Cycle inequalities hold for any couplings and fields on these edges."""

    edges: Ints
    cycles: Cycles
    multipliers: Floats
    agreement: Floats


def _pinned(form: SpinForm, variables: Ints, spins: Ints) -> SpinForm:
    """The form with a penalty on each variable's other spin, well above all that it could gain there."""
    strengths = np.abs(form.fields) + form.strengths
    pulls, fields = 2 * strengths[variables], form.fields.copy()
    fields[variables] += pulls * spins
    return form._replace(fields=fields, constant=form.constant - pulls.sum(), magnitude=form.magnitude + pulls.sum())


class _WarmProgram(CutProgram):
    def __init__(self, form: SpinForm, stop: Stop, earlier: Cuts) -> None:
        super().__init__(form, stop)
        self.cycles = earlier.cycles
        self.multipliers, self.agreement = earlier.multipliers.copy(), earlier.agreement.copy()
        self._balance *= _WARM_BALANCE


class _WarmRounds(CutRounds):
    def __init__(self, program: CutProgram) -> None:
        super().__init__(program)
        self._reach = _WARM_REACH


class KeptCuts:
    """The evidence enters as strong fields, so that every solve has the same columns."""

    def __init__(self, whole: Whole, earlier: Cuts | None) -> None:
        model, spins = whole.model, 1 - 2 * whole.held_states
        form = _pinned(spin_form(model), whole.held, spins)
        edges = pair_names(model, *form.edges.T)
        if earlier and (places := places_among(pair_names(model, *earlier.edges.T), edges)) is not None:
            # The edge of a factor that was removed stays, with no coupling.
            couplings = np.bincount(places, form.couplings, len(earlier.edges)).astype(float)
            form = form._replace(edges=earlier.edges, couplings=couplings)
            self._rounds: CutRounds = _WarmRounds(_WarmProgram(form, whole.limits.stop, earlier))
        else:
            self._rounds = CutRounds(CutProgram(form, whole.limits.stop))
        self._rounds.program.spins[whole.held] = spins
        self._problem = in_whole_steps(whole)
        self._problem.tighten(self._rounds.program.bound())

    @staticmethod
    def suits(model: FlatModel) -> bool:
        return is_binary_pairwise(model)

    def relax(self) -> Steps:
        return cut_root(self._problem, self._rounds)

    def state(self) -> Cuts:
        program = self._rounds.program
        return Cuts(program.form.edges, program.cycles, program.multipliers, program.agreement)

    def close_gap(self) -> Steps:
        return branch_and_cut(Tree(self._problem, self._problem.bound), self._rounds)

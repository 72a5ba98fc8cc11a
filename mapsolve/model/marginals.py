"""What the queries about single variables return."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence

from mapsolve.model.factor import Factor
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats, Ints


class Marginals(Mapping[Hashable, dict[Hashable, float]]):
    """One number per state: `marginals[variable][state]` by name, or `arrays` in the order of the variables.

    `exact` is false for an approximation; then `converged` says whether its method reached a fixed point.
    `factors` holds each factor's marginal, if those were asked for.
    """

    factors: Sequence[Factor] | None = None

    def __init__(
        self,
        variables: Variables,
        state_start: Ints,
        values: Floats,
        chosen: Sequence[int] | None = None,
        *,
        exact: bool = True,
        converged: bool | None = None,
    ) -> None:
        self._variables, self._state_start, self._values = variables, state_start, values
        self._chosen = dict.fromkeys(range(len(state_start) - 1) if chosen is None else chosen)
        self.exact, self.converged = exact, converged

    def __getitem__(self, name: Hashable) -> dict[Hashable, float]:
        if name not in self._variables or (variable := self._variables.index(name)) not in self._chosen:
            raise KeyError(name)
        values = self._values[self._state_start[variable] : self._state_start[variable + 1]]
        return dict(zip(self._variables.state_names(variable), values.tolist(), strict=True))

    def __iter__(self) -> Iterator[Hashable]:
        return map(self._variables.name, self._chosen)

    def __len__(self) -> int:
        return len(self._chosen)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} variables, {'exact' if self.exact else 'approximate'}>"

    @property
    def arrays(self) -> list[Floats]:
        starts = self._state_start.tolist()
        return [self._values[starts[variable] : starts[variable + 1]] for variable in self._chosen]

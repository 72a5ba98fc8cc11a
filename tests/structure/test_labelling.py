import numpy as np
import pytest
from labelling_cases import Picture, distance_table, grid_pairs, random_picture

from mapsolve.structure.labelling import Shape, SharedTable, as_labelling


@pytest.mark.parametrize(
    ("table", "shape", "radius"),
    [
        (distance_table(9, 1, 1), Shape.BANDED, 0),
        (distance_table(9, 2, 7), Shape.BANDED, 2),
        (-distance_table(9, 1, 1), Shape.BANDED, 8),
        (3 + 0.1 * distance_table(40, 1, 20.5), Shape.LINEAR, 20),
        (0.3 * distance_table(80, 2), Shape.QUADRATIC, 78),
        (distance_table(80, 1.5), Shape.BANDED, 78),
        (np.triu(distance_table(5, 1)), Shape.DENSE, 4),
    ],
)
def test_shapes(table, shape, radius):
    assert SharedTable.of(table)[1:] == (shape, radius)


def test_unary_factors_may_be_missing_repeated_or_weighted():
    model, rng = random_picture(1).model, np.random.default_rng(0)
    extra = model.add_variables(1, 4)
    model.add_factors([[0, extra[0]]], rng.normal(size=(4, 4)), log=True)
    model.add_factors([[2], [2], [4]], rng.normal(size=4), log=True, weights=[1, 2, 3])
    labelling = as_labelling(model.compact)
    for states in rng.integers(4, size=(20, 7)):
        entries = [
            labelling.tables[t].entries[tuple(states[pair])]
            for t, pair in zip(labelling.table_of, labelling.pairs, strict=True)
        ]
        value = labelling.values[labelling.row_start + states].sum() + labelling.weights @ entries
        assert value == pytest.approx(model.log_value(states[np.argsort(labelling.variables)]))


def test_other_models_are_declined():
    def picture(table=None):
        table = distance_table(3, 1) if table is None else table
        return Picture(np.zeros((4, 3)), [(grid_pairs(2, 2), table, np.arange(1.0, 5))]).model

    assert as_labelling(picture().compact, 4)
    assert not as_labelling(picture().compact, 5)
    assert not as_labelling(picture(np.where(np.eye(3), -np.inf, 0)).compact)
    for spoil in (
        lambda model: model.add_variable("odd", 2),
        lambda model: model.add_factor([0, 1, 2], np.ones((3, 3, 3))),
        lambda model: model.add_count([0, 1, 2], 0, at_most=1),
        lambda model: model.add_factors([[0], [0]], [[1, 0, 0], [0, 1, 1]]),
    ):
        spoil(model := picture())
        assert not as_labelling(model.compact)

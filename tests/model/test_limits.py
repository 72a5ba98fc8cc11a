import time

import numpy as np
import pytest
from oracle import grid_case

from mapsolve import InputError
from mapsolve.model.limits import parse_bytes
from mapsolve.queries.options import make_limits
from mapsolve.runtime.tracker import Tracker


@pytest.mark.parametrize(("text", "amount"), [("4G", 4 << 30), ("512 mb", 512 << 20), ("1.5KiB", 1536), ("100", 100)])
def test_amounts(text, amount):
    assert parse_bytes(text) == amount


@pytest.mark.parametrize("amount", ["", "-1G", "4X", 0, float("nan")])
def test_bad_amounts(amount):
    with pytest.raises(InputError):
        parse_bytes(amount)


def test_work_that_outgrows_the_memory_limit_is_stopped_with_its_best_answer():
    tracker = Tracker(grid_case(0, 3, 3).model, {}, make_limits(time_limit=30, memory_limit="10M"))

    def hoard():
        tracker.offer(np.zeros(9, np.int64))
        held = np.ones(20_000_000)
        while held.size and not tracker.finished:
            time.sleep(0.01)

    tracker.supervise(hoard)
    result = tracker.result("test")
    assert (result.status, result.stopped_by) == ("feasible", "memory_limit")

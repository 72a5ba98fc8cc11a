import _thread
import signal
import sys
import threading
import time
import traceback

import pytest
from oracle import grid_case

import mapsolve
from mapsolve.kernels.base import Stop
from mapsolve.runtime.supervision import supervise

GRID = grid_case(0, 4, 4, coupling=30).model
ENDLESS = {
    "gibbs": lambda: mapsolve.sample(GRID, 4, method="gibbs", burn_in=10**12),
    "propagation": lambda: mapsolve.belief_propagation(GRID, iterations=10**12, damping=1 - 1e-12, tolerance=0),
}


@pytest.fixture
def ctrl_c():
    """Interrupts once the work has been supervised for a while, however slowly a busy machine gets there."""
    over = threading.Event()

    def press():
        waits = 0
        while waits < 10 and not over.wait(0.02):
            stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident])
            waits += any(frame.f_code.co_name == "supervise" for frame, _ in stack)
        if waits == 10:
            _thread.interrupt_main()

    threading.Thread(target=press).start()
    yield
    over.set()


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("name", ENDLESS)
def test_a_query_without_a_partial_answer_raises_and_its_thread_ends(name):
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        ENDLESS[name]()
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_marginal_map_returns_its_best_so_far(request):
    model = grid_case(0, 40, 40).model
    mapsolve.marginal_map(GRID, [0])
    request.getfixturevalue("ctrl_c")
    assert mapsolve.marginal_map(model, range(0, 1600, 2)).stopped_by == "interrupt"


@pytest.mark.parametrize("handler", [signal.default_int_handler, lambda *_: signal.default_int_handler(*_)])
def test_work_that_winds_down_slowly_is_awaited_through_more_ctrl_c(handler):
    stop, ended, before = Stop(), [], set(threading.enumerate())

    def work():
        for _ in range(4):
            time.sleep(0.1)
            _thread.interrupt_main()
        time.sleep(0.1)
        ended.append(stop.raised)

    previous = signal.signal(signal.SIGINT, handler)
    try:
        assert supervise(work, stop) == "interrupt"
        assert signal.getsignal(signal.SIGINT) is handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert ended == [True]
    assert set(threading.enumerate()) <= before


def test_a_time_limit_leaves_no_work_running():
    ended = []
    assert supervise(lambda: ended.append(time.sleep(0.5)), Stop(), time.monotonic()) == "time_limit"
    assert ended

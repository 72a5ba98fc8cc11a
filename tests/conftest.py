import os
import signal
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent


@pytest.fixture(scope="session", autouse=True)
def _children_import_this_checkout():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join([str(TESTS.parent), str(TESTS)]))
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def cluster():
    """A real Dask cluster of two worker processes, on loopback."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    # By default a worker is retired if it is absent 15 s after a crash, as it may be on a busy machine.
    patience = pytest.importorskip("dask").config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patience, distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running

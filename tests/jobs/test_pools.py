from concurrent.futures import Future

from mapsolve.jobs.pools import Failure, Pool


class SharedFate(Pool):
    """Every task that is under way beside a crashing one dies with it, as on a cluster that is down to one worker."""

    blames_bystanders = True

    def width(self):
        return 3

    def _submit(self, arguments, worker):
        future = Future()
        future.set_result(arguments)
        future.doomed = any("crash" in other.result() for other in [future, *self._running])
        return future

    def _outcome(self, future):
        return Failure("died") if future.doomed else future.result()


def test_a_job_that_died_beside_another_is_not_blamed():
    outcomes = dict(SharedFate().map(enumerate(["crash", "a", "b", "c"])))
    assert outcomes == {0: Failure("died"), 1: "a", 2: "b", 3: "c"}

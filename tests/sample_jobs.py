"""Work for the runner's tests, in a module that worker processes can import."""

import os
import time
from pathlib import Path

import psutil


def square(job):
    if job == "crash":
        psutil.Process().kill()
    if job == "memory":
        raise MemoryError
    print("chatter")
    return [{"power": 1, "value": job}, {"power": 2, "value": job * job}]


def announce_and_sleep(job):
    folder, seconds = job
    (Path(folder) / str(os.getpid())).touch()
    time.sleep(seconds)
    return [{"value": os.getpid()}]

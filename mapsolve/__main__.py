"""The `mapsolve` command."""

import atexit
import gc
import os
import sys


def main() -> None:
    # BLAS threads take longer to start than a small model takes to solve, and `--threads` should mean what it says.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Buffered, as an unbuffered stream drops what a full disk refuses; and able to print any name.
    sys.stdout = open(1, "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False)  # noqa: SIM115
    # Imports create many objects and no garbage; frozen, they cost nothing now or at exit.
    gc.disable()
    from mapsolve.cli.main import run

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)  # Commands load modules too.
    run()


if __name__ == "__main__":
    main()

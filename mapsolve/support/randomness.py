"""Seeded random choices for engines. `numpy.random` takes longer to import than many models take to solve."""

from random import Random

import numpy as np

from mapsolve.support.arrays import Floats


class SeededRandom(Random):
    def uniforms(self, count: int) -> Floats:
        """Numbers strictly between 0 and 1."""
        numbers: Floats = (np.frombuffer(self.randbytes(4 * count), "<u4") + 0.5) / 2**32
        return numbers

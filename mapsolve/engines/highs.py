"""Starting HiGHS."""

from typing import Any

import highspy


def quiet_highs(**options: object) -> Any:
    # HiGHS starts a pool for each thread that calls it, which takes longer than a small program does. This object
    # lives in a supervised thread, so the setting cannot clash with a user's own.
    highs = highspy.Highs()
    for name, value in {"output_flag": False, "threads": 1, **options}.items():
        highs.setOptionValue(name, value)
    return highs

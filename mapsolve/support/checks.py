"""Checks of the arguments that users pass. Each error names the argument and says what it must be."""

import os
import reprlib
import sys
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from mapsolve.support.errors import InputError

T = TypeVar("T")

_BEYOND_COUNTS = 2**128  # The longest seeds in use are shorter, and products of a few counts still fit a float.


def wrong(name: str, wanted: str, given: object) -> InputError:
    return InputError(f"{name} must be {wanted}, not {reprlib.repr(given)}")


def check_amount(name: str, amount: Any, *, optional: bool = True) -> None:
    if amount is None and optional:
        return
    is_number = isinstance(amount, Real) and not isinstance(amount, bool)
    if not (is_number and amount >= 0) or (isinstance(amount, int) and amount > sys.float_info.max):
        raise wrong(name, "a number, 0 or more", amount)


def check_count(name: str, count: object, least: int) -> None:
    if not (isinstance(count, Integral) and not isinstance(count, bool) and int(count) >= least):
        raise wrong(name, f"a whole number, {least} or more", count)
    if int(count) >= _BEYOND_COUNTS:
        raise wrong(name, "below 2**128", count)


def check_flag(name: str, flag: object) -> None:
    """Any other value would pass for true or false, as the text "no" does for true."""
    if not (isinstance(flag, int | np.integer | np.bool_) and flag in (0, 1)):
        raise wrong(name, "true or false", flag)


def check_choice(name: str, choice: object, choices: Collection[str]) -> None:
    if not (isinstance(choice, str) and choice in choices):
        raise InputError(f"unknown {name} {reprlib.repr(choice)}; choose from {', '.join(choices)}")


def check_callback(name: str, callback: object) -> None:
    if callback is not None and not callable(callback):
        raise wrong(name, "a function", callback)


def check_path(name: str, path: object) -> None:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text or "\0" in text:
        raise wrong(name, "a path", path)


def check_kind(name: str, value: object, kind: type, wanted: str | None = None) -> None:
    if not isinstance(value, kind):
        raise wrong(name, wanted or f"a {kind.__name__}", value)


def check_ordered(name: str, items: object) -> None:
    """For names that label the axes or the entries of a table."""
    if isinstance(items, set | frozenset) and len(items) > 1:
        raise InputError(f"{name} must be a list, as a set has no order")


def as_list(name: str, items: Iterable[T], wanted: str = "a list") -> list[T]:
    """Text is refused, as it would be taken letter by letter, and so is a mapping, whose values would be dropped."""
    listed = items.tolist() if isinstance(items, np.ndarray) else items
    if isinstance(listed, str | bytes | Mapping) or not isinstance(listed, Iterable):
        raise wrong(name, wanted, items)
    return list(listed)

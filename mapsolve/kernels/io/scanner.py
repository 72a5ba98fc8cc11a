"""A tokeniser for files of whitespace-separated numbers, which reads tables straight into the log domain."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, inline, p_double, p_uchar
from cython import longlong as i64
from cython import p_longlong as p_i64
from cython import ulonglong as u64
from cython.cimports.cpython.conversion import PyOS_string_to_double
from cython.cimports.libc.math import INFINITY, NAN, fabs, fma, isnan, log
from cython.cimports.libc.string import memcpy
from cython.cimports.mapsolve.kernels.base import IntList, Kernel

PADDING = 16  # NUL bytes after the text, so that eight bytes can be loaded at any place in it.
LARGEST_INTEGER = 2**63 - 8
LOG_OF_ZERO = "-1e300"  # How we spell it in .LG files, since toulbar2 stops reading at "-inf".

LARGEST = cython.declare(i64, LARGEST_INTEGER)
LITTLE_ENDIAN = cython.declare(bint, np.little_endian)
POWERS_OF_TEN = cython.declare(cython.double[281], [float(10**power) for power in range(281)])
WHOLE_POWERS_OF_TEN = cython.declare(i64[19], [10**power for power in range(19)])


class ScanError(Exception):
    """`args` are the line number and the cause."""


@cfunc
@inline
@exceptval(check=False)
def is_digit(byte: cython.uchar) -> bint:
    return 48 <= byte <= 57


@cfunc
@inline
@exceptval(check=False)
def is_space(byte: cython.uchar) -> bint:
    return byte == 32 or 9 <= byte <= 13


@cfunc
@inline
@exceptval(check=False)
def eight_bytes(text: p_uchar) -> u64:
    word: u64 = 0
    memcpy(cython.address(word), text, 8)
    return word


@cfunc
@inline
@exceptval(check=False)
def append_digits(text: p_uchar, digits: p_i64) -> i64:
    """Append the digits among the next eight bytes to `digits[0]`, all at once, and return their count."""
    ones: u64 = cython.cast(u64, 0x0101010101010101)
    word: u64 = eight_bytes(text) ^ (ones * 48)
    others: u64 = ((word + ones * 118) | word) & (ones * 128)  # The top bit of each byte that is no digit.
    before: u64 = ((others & (~others + 1)) >> 7) - 1
    count: i64 = ((before & ones) * ones) >> 56
    word = (word << (32 - 4 * count)) << (32 - 4 * count)
    # Neighbouring digits merge into numbers of two, four and eight digits.
    word = (word * 10 + (word >> 8)) & cython.cast(u64, 0x00FF00FF00FF00FF)
    word = (word * 100 + (word >> 16)) & cython.cast(u64, 0x0000FFFF0000FFFF)
    word = (word * 10000 + (word >> 32)) & cython.cast(u64, 0xFFFFFFFF)
    digits[0] = digits[0] * WHOLE_POWERS_OF_TEN[count] + cython.cast(i64, word)
    return count


@cfunc
@inline
@exceptval(check=False)
def parse_decimal(text: p_uchar, digits: p_i64, power: p_i64) -> i64:
    """Read an unsigned number as digits * 10^power, to 18 digits; return its length, or 0 if there is none."""
    at: i64 = 0
    digits[0] = power[0] = 0
    while is_digit(text[at]):
        if digits[0] < WHOLE_POWERS_OF_TEN[17]:
            digits[0] = 10 * digits[0] + (text[at] - 48)
        else:
            power[0] += 1
        at += 1
    if text[at] == ord(".") and (at or is_digit(text[1])):
        at += 1
        while LITTLE_ENDIAN and digits[0] < WHOLE_POWERS_OF_TEN[10] and is_digit(text[at]):
            count = append_digits(text + at, digits)
            at, power[0] = at + count, power[0] - count
        while is_digit(text[at]):
            if digits[0] < WHOLE_POWERS_OF_TEN[17]:
                digits[0] = 10 * digits[0] + (text[at] - 48)
                power[0] -= 1
            at += 1
    if at and text[at] | 32 == ord("e"):
        negative: bint = text[at + 1] == ord("-")
        digit: i64 = at + 1 + (negative | (text[at + 1] == ord("+")))
        exponent: i64 = 0
        while is_digit(text[digit]) and exponent < WHOLE_POWERS_OF_TEN[17]:
            exponent = 10 * exponent + (text[digit] - 48)
            at = digit = digit + 1
        power[0] += exponent * (1 - 2 * negative)
    return at


@cfunc
@inline
@exceptval(check=False)
def scaled(digits: i64, power: i64) -> float:
    """The double nearest to digits * 10^power, or NaN where this quick way cannot be sure of it."""
    if not -22 <= power <= 22 or digits >= WHOLE_POWERS_OF_TEN[17]:  # An inexact power of ten, or digits were dropped.
        return NAN
    high: float = digits
    scale = POWERS_OF_TEN[power if power > 0 else -power]
    rounded = high * scale if power > 0 else high / scale
    if high < 9e15:
        return rounded
    low: float = digits - cython.cast(i64, high)
    rest = fma(high, scale, -rounded) + low * scale if power > 0 else (fma(-rounded, scale, high) + low) / scale
    # `rest` errs in its last bits, which matters only halfway between two doubles.
    return rounded + rest if rounded + rest * (1 - 1e-12) == rounded + rest * (1 + 1e-12) else NAN


@cfunc
@inline
@exceptval(check=False)
def parse_entry(text: p_uchar, is_log: bint, value: p_double) -> i64:
    """Put the entry's log value, or NaN, into `value[0]`, and return its length."""
    digits: i64 = 0
    power: i64 = 0
    negative: bint = text[0] == ord("-")
    sign_length: i64 = negative | (text[0] == ord("+"))
    length = parse_decimal(text + sign_length, cython.address(digits), cython.address(power))
    if not length or (negative and digits and not is_log):
        value[0] = NAN
    elif not is_log and -280 <= power <= 280:
        # One of the two powers is 1; a branch on which would be mispredicted.
        value[0] = log(digits * POWERS_OF_TEN[max(power, 0)] / POWERS_OF_TEN[max(-power, 0)])
    elif not is_log:  # Entries such as 1e-400 fit only as logs.
        value[0] = log(cython.cast(cython.double, digits)) + power * 2.302585092994045684
    else:
        value[0] = scaled(digits, power) * (1 - 2 * negative)
        if isnan(value[0]):
            rest: cython.p_char = cython.NULL
            number = PyOS_string_to_double(cython.cast(cython.p_char, text), cython.address(rest), cython.NULL)
            value[0] = number if fabs(number) <= 1e100 else NAN
    return sign_length + length


@cfunc
@inline
@exceptval(check=False)
def repetitions(text: p_uchar, period: i64, most: i64) -> i64:
    """How many times, up to `most`, the `period` bytes before `text` are repeated from there on."""
    same: i64 = 0
    while same < most * period and eight_bytes(text + same) == eight_bytes(text + same - period):
        same += 8
    while same < most * period and text[same] == text[same - period]:
        same += 1
    return min(most, same // period)


@final
@cclass
class Scanner(Kernel):
    """Comments run from `#` to the line's end; with `c_comments`, also from a `c` that begins a line.

    Invariant: `at <= end`, and `PADDING` NUL bytes lie at `text[end:]`.
    """

    def __init__(self, padded_text: Any, c_comments: bool = False) -> None:
        Kernel.__init__(self)
        if bytes(padded_text[-PADDING:]) != bytes(PADDING):
            raise ValueError("the text is not padded")
        self.text = self.flags(padded_text)
        self.end = len(padded_text) - PADDING
        self.at = self.token_start = 3 if bytes(padded_text[:3]) == b"\xef\xbb\xbf" else 0
        self.c_comments = c_comments

    def error(self, cause: str) -> ScanError:
        """An error placed at the last token."""
        line: i64 = 1
        for at in range(self.token_start):
            line += self.text[at] == 10 or (self.text[at] == 13 and self.text[at + 1] != 10)
        return ScanError(line, cause)

    def unexpected(self, what: str) -> ScanError:
        self.at = self.token_start
        found = self.word()
        if b"\0" in self.text[self.token_start : min(self.at + 8, self.end)]:
            return self.error(f"expected {what}, found binary data: is the file UTF-16, or compressed?")
        if found:
            return self.error(f"expected {what}, found {found[:40]!r}")
        while self.token_start and is_space(self.text[self.token_start - 1]):
            self.token_start -= 1
        return self.error(f"the file ends where {what} should be")

    def at_end(self) -> bool:
        self.skip_blanks()
        return self.at == self.end

    def at_line_end(self) -> bool:
        at = self.at
        while self.text[at] == 32 or self.text[at] == 9:
            at += 1
        return at == self.end or self.text[at] in (10, 13, 35)

    def tell(self) -> int:
        return self.at

    def seek(self, at: i64) -> None:
        self.at = self.token_start = max(0, min(at, self.end))

    def word(self) -> str:
        self.skip_blanks()
        while not self.token_ends(self.at):
            self.at += 1
        return self.text[self.token_start : self.at].decode("utf-8", "replace")

    def peek(self) -> str:
        word = self.word()
        self.at = self.token_start
        return word

    def line(self) -> list[str]:
        """The words from the next one to the end of its line."""
        self.skip_blanks()
        while self.at < self.end and self.text[self.at] not in (10, 13, 35):
            self.at += 1
        return self.text[self.token_start : self.at].decode("utf-8", "replace").split()

    def integer(self, what: str) -> int:
        """A whole number, 0 or more. Larger ones count as `LARGEST_INTEGER`."""
        number = self.next_integer()
        if number < 0:
            raise self.unexpected(what)
        return number

    def count(self, what: str) -> int:
        """A number of items to come, refused if the rest of the file is too short to hold them."""
        number = self.integer(what)
        if number > (self.end - self.at + 1) // 2:
            raise self.error(f"{what} is {number}, but the file is too short to hold that many")
        return number

    def numbers(self, most: float, forbidden: tuple[str, ...], is_log: bint = True) -> Any:
        """Up to `most` numbers, as log values, as far as the next token that is none. `forbidden` words give -inf."""
        array = np.empty(int(min(most, (self.end - self.at) // 2 + 1)))
        view = cython.declare(cython.double[::1], array)
        count = self.read_entries(cython.address(view[0]), len(array), is_log, forbidden) if len(array) else 0
        return array[:count]

    def sizes(self, count: i64, most: i64) -> Any:
        array = np.empty(count, np.int64)
        sizes = self.ints(array)
        for variable in range(count):
            sizes[variable] = self.next_integer()
            if not 1 <= sizes[variable] <= most:
                if sizes[variable] < 0 and self.take(ord("-")):
                    raise self.error(f"variable {variable} has a negative size; interval variables are not supported")
                raise self.unexpected(f"the number of states of variable {variable} (1 to {most:,})")
        return array

    def scopes(self, count: i64, domain_sizes: Any) -> tuple[Any, Any, Any]:
        """Counted lists of variables: their starts, their variables, and their tables' lengths as floats."""
        variable_count: i64 = len(domain_sizes)
        start_array, length_array = np.zeros(count + 1, np.int64), np.ones(count)
        starts, lengths, sizes = self.ints(start_array), self.floats(length_array), self.ints(domain_sizes)
        last_use: p_i64 = self.new_ints(variable_count)
        variables: IntList = IntList()
        for factor in range(count):
            arity = self.next_integer()
            if arity < 0:
                raise self.unexpected(f"the number of variables of factor {factor}")
            for _ in range(arity):
                variable = self.next_integer()
                if not 0 <= variable < variable_count:
                    raise self.unexpected(f"a variable of factor {factor} (an index below {variable_count})")
                if last_use[variable] == factor + 1:
                    raise self.error(f"variable {variable} appears twice in the scope of factor {factor}")
                last_use[variable] = factor + 1
                lengths[factor] = min(lengths[factor] * sizes[variable], 1e300)
                variables.append(variable)
            starts[factor + 1] = variables.count
        return start_array, variables.to_array(), length_array

    def tables(self, table_lengths: Any, is_log: bint) -> Any:
        """Counted tables of the given lengths, end to end, as log values."""
        count: i64 = len(table_lengths)
        lengths = self.floats(table_lengths)
        # Each entry takes two bytes of the file, so a file that promises more ends before this fills.
        array = np.empty(int(min(table_lengths.sum(), (self.end - self.at) // 2 + 1)))
        values = self.floats(array)
        for factor in range(count):
            length = self.next_integer()
            if length < 0:
                raise self.unexpected(f"the length of factor {factor}'s table")
            if length != lengths[factor]:
                needed = table_lengths[factor]
                raise self.error(f"factor {factor}'s table has {length} entries, but its scope needs {needed:.15g}")
            done = self.read_entries(values, length, is_log, ("-inf", "-infinity", LOG_OF_ZERO) if is_log else ())
            if done < length:
                kind = "a log value between -1e100 and 1e100, or -inf" if is_log else "a number, 0 or more"
                raise self.unexpected(f"entry {done} of factor {factor}'s table ({kind})")
            values += length
        return array

    @cfunc
    @inline
    @exceptval(check=False)
    def token_ends(self, at: i64) -> bint:
        return is_space(self.text[at]) or self.text[at] == ord("#") or at == self.end

    @cfunc
    @exceptval(check=False)
    def starts_comment(self, at: i64) -> bint:
        if self.text[at] | 32 != ord("c") or not self.c_comments:
            return self.text[at] == ord("#")
        while at and (self.text[at - 1] == 32 or self.text[at - 1] == 9):
            at -= 1
        return at == 0 or self.text[at - 1] == 10 or self.text[at - 1] == 13 or self.text[at - 1] == 0xBF

    @cfunc
    @exceptval(check=False)
    def skip_blanks(self) -> cython.void:
        at = self.at
        while True:
            while is_space(self.text[at]):
                at += 1
            if is_digit(self.text[at]) or not self.starts_comment(at):
                break
            while at < self.end and self.text[at] != 10 and self.text[at] != 13:
                at += 1
        self.at = self.token_start = at

    @cfunc
    @exceptval(check=False)
    def take(self, byte: cython.uchar) -> bint:
        """Whether the next token begins with this byte, which is then consumed."""
        self.skip_blanks()
        found: bint = self.at < self.end and self.text[self.at] == byte
        self.at += found
        return found

    @cfunc
    @exceptval(check=False)
    def next_integer(self) -> i64:
        """The next token as a whole number of at most `LARGEST`, or -1."""
        self.skip_blanks()
        number: i64 = 0
        start: i64 = self.at + 1 if self.text[self.at] == ord("+") else self.at
        at = start
        while is_digit(self.text[at]):
            number = 10 * number + (self.text[at] - 48) if number < LARGEST // 10 else LARGEST
            at += 1
        if at == start or not self.token_ends(at):
            return -1
        self.at = at
        return number

    @cfunc
    @exceptval(-1, check=False)
    def read_entries(self, values: p_double, count: i64, is_log: bint, forbidden: Any) -> i64:
        """Read up to `count` entries, stop before an invalid one, and return how many there were."""
        text, at = self.text, self.at
        value: float = 0.0
        index: i64 = 0
        while is_space(text[at]):
            at += 1
        while index < count:
            start = at
            at += parse_entry(text + at, is_log, cython.address(value))
            if not is_space(text[at]) or isnan(value):
                self.at = start
                self.skip_blanks()
                if self.at > start:  # There was a comment first.
                    at = self.at
                    continue
                if self.peek().lower() in forbidden:
                    value, at = -INFINITY, start + len(self.peek())
                elif isnan(value) or not self.token_ends(at):
                    return index
            values[index] = value
            index += 1
            while is_space(text[at]):
                at += 1
            # Real tables are mostly runs of one entry, which need no parsing.
            if eight_bytes(text + at) == eight_bytes(text + start) and is_space(text[at - 1]):
                run = repetitions(text + at, at - start, count - index)
                for repeated in range(index, index + run):
                    values[repeated] = value
                index, at = index + run, at + run * (at - start)
        self.at = at
        return count

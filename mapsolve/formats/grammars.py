"""Parsing text with Lark, for BIF and NET files."""

import re
from functools import cache
from io import BytesIO, TextIOWrapper
from typing import Any

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from mapsolve.formats.files import PathLike, read_bytes, shown_name
from mapsolve.support.errors import InputError

QUOTED = r'"(?:[^"\\]++|\\[\s\S])*+"'
_ESCAPE = re.compile(r'\\(["\\])')


def unquoted(word: str) -> str:
    return _ESCAPE.sub(r"\1", word[1:-1]) if word.startswith('"') else word


@cache
def _parser(grammar: str) -> Lark:
    return Lark(grammar, parser="lalr")


def parse(path: PathLike, grammar: str) -> Any:
    """The file's syntax tree. Bytes that are not UTF-8 do no harm in comments and labels, so they pass as U+FFFD."""
    text, parser = TextIOWrapper(BytesIO(read_bytes(path)), "utf-8-sig", "replace").read(), _parser(grammar)
    try:
        return parser.parse(text)
    except UnexpectedToken as error:
        at, names = len(text) if error.token.type == "$END" else error.token.start_pos, error.accepts
    except UnexpectedCharacters as error:
        at, names = error.pos_in_stream, error.allowed
    expected = " or ".join(sorted({_described(parser, name) for name in names}))
    if "\0" in text:
        cause = "found binary data: is the file UTF-16, or compressed?"
    elif rest := text[at:].split(maxsplit=1):
        cause = f"expected {expected}, found {rest[0][:40]!r}"
    else:
        at, cause = len(text.rstrip()), f"the file ends where {expected} should be"
    line = text.count("\n", 0, at) + 1
    raise InputError(f"{shown_name(path)}, line {line}: {cause}")


def _described(parser: Lark, terminal: str) -> str:
    """A keyword or a sign itself, or else the terminal's name, which the grammar chooses for this."""
    if terminal == "$END":
        return "the end of the file"
    pattern = parser.get_terminal(terminal).pattern
    return repr(pattern.value) if pattern.type == "str" else terminal.lower().replace("_", " ").strip()

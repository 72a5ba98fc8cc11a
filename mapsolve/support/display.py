"""Users' names as text that a terminal or a notebook will not act on."""

from collections.abc import Iterable, Sequence
from itertools import islice

PREVIEW = 20  # How many variables a printed model or result shows.


def printable(text: str) -> str:
    """The text with its control characters spelled out."""
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def text_table(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{label:<12} {printable(text)}" for label, text in rows)


def columns_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def html_table(title: str, rows: Iterable[Iterable[object]]) -> str:
    """A table for notebooks. Its classes keep MathJax away from dollar signs."""
    from html import escape

    cells = (
        "".join(f'<td style="text-align:left">{escape(printable(str(cell)))}</td>' for cell in row) for row in rows
    )
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(title)}</caption>{body}</table>'


def listing(items: Iterable[object], count: int, most: int | None, separator: str = ", ") -> str:
    """The first `most` of `count` items, and how many more there are."""
    shown = [str(item) for item in islice(items, most)]
    return separator.join(shown + [f"... ({count - len(shown):,} more)"] * (count > len(shown)))


def figure(number: float) -> str:
    """Ten digits, and more for a large total, whose last steps they would round away."""
    return f"{number:.{min(16, max(10, len(f'{abs(number):.0f}') + 6))}g}"

"""The pieces of a printed answer. A section is a list of lines."""

import math
import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 100
LONGEST_LABEL = 32


def short(label: str, longest: int = LONGEST_LABEL) -> str:
    """A label on one line, with no control characters, and cut in the middle if it is long."""
    if len(label) > longest:
        label = f"{label[: longest - 15]}...{label[-12:]}"
    return "".join(c if c.isprintable() else " " for c in label)


def number(value: float | None, form: str = ".4g") -> str:
    return "" if value is None or math.isnan(value) else format(value + 0.0, form)


def listed(items: Sequence[str], separator: str = ", ", most: int = 6) -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join([*items[:most], *more])


def wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def bullets(title: str, items: Iterable[str]) -> list[str]:
    lines = [wrap(item, "  - ", "    ") for item in items]
    return [title, *lines] if lines else []


def grid(title: str, rows: Sequence[Sequence[str]], text_columns: int = 1) -> list[str]:
    """Aligned columns, without those that hold nothing below their header."""
    columns = [(j, max(map(len, texts))) for j, texts in enumerate(zip(*rows, strict=True)) if any(texts[1:])]
    lines = (
        "  ".join(r[j].ljust(w) if j < text_columns else r[j].rjust(w) for j, w in columns) for r in rows
    )
    return [title, *(f"  {line}".rstrip() for line in lines)]


def sections(*parts: Sequence[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in parts if lines)

"""Text and tables that read well both in a terminal and as Markdown."""

import math
import re
from typing import NamedTuple


def number(value: float) -> str:
    """Three significant figures, with no exponent at everyday sizes."""
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e7 else f"{value:#.3g}" if value else "0"


def _escape(text: str) -> str:
    """Keep users' text from turning into markup."""
    special = r"[\\`*|$&]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])|<(?=\S)|~(?=\S)"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


class Text(NamedTuple):
    words: str
    level: int = 0  # of a heading

    def text(self) -> str:
        return f"{self.words}\n{'=-'[self.level > 2] * len(self.words)}" if self.level else self.words

    def markdown(self) -> str:
        return f"{'#' * self.level} {_escape(self.words)}".lstrip()


class Code(NamedTuple):
    lines: str

    def text(self) -> str:
        return self.lines

    def markdown(self) -> str:
        return "\n".join(f"    {line}" for line in self.lines.splitlines())


class Listing(NamedTuple):
    """Each row maps headers to cells. A cell that a row lacks is blank."""

    rows: list[dict[str, str]]

    def _grid(self) -> list[list[str]]:
        headers: list[str] = []
        for keys in dict.fromkeys(tuple(row) for row in self.rows):
            place = len(headers)
            for key in reversed(keys):  # a new header goes just before the one that follows it in its row
                if key not in headers:
                    headers.insert(place, key)
                place = headers.index(key)
        return [headers, *([row.get(key, "") for key in headers] for row in self.rows)]

    def text(self) -> str:
        grid = self._grid()
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in grid)

    def markdown(self) -> str:
        headers, *lines = ([_escape(cell) for cell in line] for line in self._grid())
        return "\n".join(f"| {' | '.join(line)} |" for line in [headers, ["---"] * len(headers), *lines])


Part = Text | Code | Listing

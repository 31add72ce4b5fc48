"""Text and tables that read well in a terminal, as Markdown and as LaTeX."""

import math
import re
from typing import Literal, NamedTuple

Form = Literal["markdown", "latex"]
TITLES = {"markdown": "# irlx report", "latex": "% irlx report"}
_TEX_NAMES = {
    "\\": "backslash",
    "~": "asciitilde",
    "^": "asciicircum",
    "<": "less",
    ">": "greater",
    "|": "bar",
}
_TEX = {sign: rf"\text{name}{{}}" for sign, name in _TEX_NAMES.items()}
_TEX |= {sign: f"\\{sign}" for sign in "#$%&_{}"} | {sign: f"{{{sign}}}" for sign in "[]*`"}


def number(value: float) -> str:
    """Three significant figures, with no exponent at everyday sizes."""
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e7 else f"{value:#.3g}" if value else "0"


def _escape(text: str) -> str:
    """Keep users' text from turning into markup."""
    special = r"[\\`*|$&]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])|<(?=\S)|~(?=\S)"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def _tex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_TEX))


class Text(NamedTuple):
    words: str
    level: int = 0  # of a heading

    def text(self) -> str:
        return f"{self.words}\n{'=-'[self.level > 2] * len(self.words)}" if self.level else self.words

    def markdown(self) -> str:
        return f"{'#' * self.level} {_escape(self.words)}".lstrip()

    def latex(self) -> str:
        return (
            rf"\{'sub' * (self.level - 2)}section*{{{_tex(self.words)}}}" if self.level else _tex(self.words)
        )


class Code(NamedTuple):
    lines: str

    def text(self) -> str:
        return self.lines

    def markdown(self) -> str:
        return "\n".join(f"    {line}" for line in self.lines.splitlines())

    def latex(self) -> str:
        return "\n\n".join(rf"\texttt{{{_tex(line)}}}" for line in self.lines.splitlines())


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

    def latex(self) -> str:
        headers, *lines = (" & ".join(map(_tex, line)) + r" \\" for line in self._grid())
        opening = rf"\begin{{tabular}}{{{'l' * len(self._grid()[0])}}}"
        return "\n".join([opening, r"\hline", headers, r"\hline", *lines, r"\hline", r"\end{tabular}"])


Part = Text | Code | Listing

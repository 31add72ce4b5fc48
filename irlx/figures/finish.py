"""A figure of a sweep as a paper needs it: its size, its title and its names."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

from irlx.errors import InputError, suggestion

SMALLEST, LARGEST = 1.5, 50.0  # inches
SMALLEST_TYPE = 0.6  # of the usual


class Finish(NamedTuple):
    size: tuple[float, float] | None = None
    title: str | None = None
    names: Mapping[str, str] = {}

    @classmethod
    def parse(cls, size: str | None, title: str | None, names: Mapping[str, str]) -> Self:
        if size is None:
            return cls(None, title, names)
        found = re.fullmatch(r"\s*(\d+\.?\d*)\s*[x\N{MULTIPLICATION SIGN}]\s*(\d+\.?\d*)\s*", size.lower())
        if not (found and all(SMALLEST <= float(side) <= LARGEST for side in found.groups())):
            raise InputError(
                f"--size {size}: give inches from {SMALLEST:g} to {LARGEST:g}, as in --size 6.5x3."
            )
        return cls((float(found[1]), float(found[2])), title, names)

    def check(self, known: Collection[str]) -> None:
        for old in self.names.keys() - known:
            raise InputError(
                f"--rename {old}: no line, value or axis has that name. {suggestion(old, known)}"
            )

    def _renamed(self, text: str) -> str:
        """A method's name also changes in those of its variants."""
        if (whole := " ".join(text.split())) in self.names:
            return self.names[whole]
        for old, new in self.names.items():
            pattern = r"\s".join(map(re.escape, old.split()))
            text = re.sub(rf"(?m)^{pattern}(?=$| \()", new.replace("\\", r"\\"), text)
        return text

    def apply(self, figure: Figure, usual_width: float) -> None:
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if self.names and isinstance(axis.get_major_formatter(), FuncFormatter):
                axis.set_ticklabels([self._renamed(label.get_text()) for label in axis.get_ticklabels()])
        scale = min(max(figure.get_figwidth() / usual_width, SMALLEST_TYPE), 1)
        for text in figure.findobj(Text) if self.names or scale < 1 else ():
            text.set(text=self._renamed(text.get_text()), fontsize=scale * float(text.get_fontsize()))

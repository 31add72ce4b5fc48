"""The look of every figure. Nothing here touches pyplot or leaves a global setting changed."""

import logging
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from irlx.figures.notebook import Kept, ShownFigure

Target = Path | Kept

# Okabe and Ito's palette, with three of Paul Tol's: told apart under the common colour blindnesses.
BLUE, ORANGE, GREEN, RED, PINK, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INDIGO, WINE, OLIVE, GREY, BLACK = "#332288", "#882255", "#999933", "#777777", "#000000"
CREATOR = "irlx figure"  # in the metadata of each figure


class Look(NamedTuple):
    colour: str
    marker: str


class Margins(NamedTuple):
    """In inches, round one column of panels."""

    left: float
    top: float
    bottom: float
    between: float = 0.0  # as a share of a panel's height

    @classmethod
    def of(cls, summary: Mapping[str, Any], bottom: float, between: float = 0.0) -> "Margins":
        """With room for `entitle`, for a panel's title, and for any number on the left."""
        return cls(0.95, 0.85 if summary["converged"] is False else 0.65, bottom, between)


METHOD_LOOKS = {
    "demonstrator": Look(BLACK, "*"),
    "mh": Look(RED, "o"),
    "gmh": Look(ORANGE, "s"),
    "lp": Look(GREEN, "^"),
    "birl": Look(PINK, "v"),
    "mwal": Look(SKY, "D"),
    "cloning": Look(GREY, "X"),
    "hmc": Look(BLUE, "P"),
    "forest": Look(WINE, "p"),
    "maxent": Look(OLIVE, "h"),
    "optimality": Look(INDIGO, "d"),
}
_OTHER_COLOURS = ("#44AA99", "#AA4499", "#117733", "#CC6677", "#663333", "#225555", "#B8860B", "#6699CC")
_OTHER_MARKERS = "<>H8"

_SETTINGS: Any = {
    "text.parse_math": False,  # a label such as $a$ is the user's text
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or each title would measure all of its axes
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E4E4E4",
    "legend.frameon": False,
    "figure.dpi": 130,
    "svg.hashsalt": "irlx",
}
# All that counts of the user's matplotlibrc: labels may need their fonts, and journals a way to embed them.
MISSING_GLYPH = r"Glyph (\d+) .*missing from font"
_THEIRS = ("font.serif", "font.sans-serif", "font.monospace", "pdf.fonttype", "svg.fonttype")


def looks(methods: Iterable[str]) -> dict[str, Look]:
    """Each method's colour and marker. A plugin's follow from its name, unless another has taken those."""
    found, free = dict(METHOD_LOOKS), list[int]()
    for method in sorted(set(methods) - found.keys()):
        free = free or list(range(len(_OTHER_COLOURS)))
        wanted = zlib.crc32(method.encode()) % len(_OTHER_COLOURS)
        free.remove(slot := next((slot for slot in free if slot >= wanted), free[0]))
        lap = (len(found) - len(METHOD_LOOKS)) // len(_OTHER_COLOURS)
        found[method] = Look(_OTHER_COLOURS[slot], _OTHER_MARKERS[(slot + lap) % len(_OTHER_MARKERS)])
    return found


def entitle(figure: Figure, summary: Mapping[str, Any], text: str) -> None:
    """A title for a picture of a fit, which says so if the fit did not converge."""
    failed, heading = summary["converged"] is False, f"{text} ({summary['method']})"
    place: Any = {} if figure.get_layout_engine() else {"y": 1 - 0.08 / figure.get_figheight()}
    figure.suptitle(
        "NOT CONVERGED\n" * failed + heading, color=RED if failed else BLACK, fontsize=11, **place
    )


def stacked_panels(figure: Figure, count: int, ticks: int = 4) -> list[Axes]:
    """Over one x axis, and with few ticks, as those take most of the time."""
    panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    for axes in panels:
        axes.xaxis.set_visible(axes is panels[-1])
        axes.locator_params("y", nbins=ticks)
    panels[-1].locator_params("x", nbins=6)
    return panels


@contextmanager
def _saying_what_fonts_lack(name: str) -> Iterator[None]:
    """Once, where Matplotlib would warn of each letter."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", MISSING_GLYPH)
        yield
    codes = [int(found[1]) for one in caught if (found := re.match(MISSING_GLYPH, str(one.message)))]
    for one in (one for one in caught if not re.match(MISSING_GLYPH, str(one.message))):
        warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
    if codes:
        logging.getLogger("irlx").warning(
            f"The font lacks {''.join(map(chr, dict.fromkeys(codes)))[:10]}, so {name} shows boxes for "
            f"such letters. The tables are right. "
            "Name a font that has them as font.family in a file matplotlibrc in this folder."
        )


@contextmanager
def drawing(target: Target, width: float, height: float, margins: Margins | None = None) -> Iterator[Figure]:
    """A figure of that many inches, saved to `target` or kept there when the block ends.

    Finding the layout takes as long as drawing, so give `margins` where they are known.
    Math text is off, so a log axis needs a plain tick formatter.
    """
    settings: Any = matplotlib.rcParams
    fonts = {key: settings[key] for key in _THEIRS}
    fonts["font.family"] = [*settings["font.family"], "DejaVu Sans"]  # theirs may lack a minus sign
    if all(settings[key] == matplotlib.rcParamsDefault[key] for key in ("font.family", "font.sans-serif")):
        fonts["font.family"] = ["DejaVu Sans"]  # each further font is looked up for each label
    with matplotlib.style.context(["default", fonts, _SETTINGS]), _saying_what_fonts_lack(target.name):
        figure = ShownFigure(figsize=(width, height), layout=None if margins else ConstrainedLayoutEngine())
        if margins:
            left, top, bottom, between = margins
            figure.subplots_adjust(
                left / width, bottom / height, 1 - 0.25 / width, 1 - top / height, None, between
            )
        yield figure
        for axes in figure.axes if margins else ():  # or each label would measure its ticks
            box = axes.get_position()
            axes.xaxis.set_label_coords(0.5, -0.3 / (box.height * height))
            axes.yaxis.set_label_coords(-(box.x0 * width - 0.25) / (box.width * width), 0.5)
        if layout := figure.get_layout_engine():
            layout.execute(figure)
            figure.set_layout_engine(None)  # or saving would draw it twice
        if isinstance(target, Kept):
            target.keep(figure)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        quickly: Any = {"pil_kwargs": {"compress_type": zlib.Z_RLE}} if target.suffix == ".png" else {}
        figure.savefig(target, metadata={"Creator": CREATOR}, **quickly)

"""The look of every figure. Nothing here touches pyplot or leaves a global setting changed."""

import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

# Okabe and Ito's palette, with three of Paul Tol's: told apart under the common colour blindnesses.
BLUE, ORANGE, GREEN, RED, PINK, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INDIGO, WINE, OLIVE, GREY, BLACK = "#332288", "#882255", "#999933", "#777777", "#000000"
CREATOR = "irlx figure"  # in the metadata of each figure


class Look(NamedTuple):
    colour: str
    marker: str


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
}
_OTHER_COLOURS = (INDIGO, "#44AA99", "#AA4499", "#117733", "#CC6677", "#663333", "#225555")
_OTHER_MARKERS = "<>dH8"

_SETTINGS: Any = {
    "text.parse_math": False,  # a label such as $a$ is the user's text
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E4E4E4",
    "legend.frameon": False,
    "figure.dpi": 130,
    "svg.hashsalt": "irlx",
}
# All that counts of the user's matplotlibrc: labels may need their fonts, and journals a way to embed them.
_THEIRS = ("font.serif", "font.sans-serif", "font.monospace", "pdf.fonttype", "svg.fonttype")


def look(method: str) -> Look:
    """A method's colour and marker, which depend on its name alone."""
    code = zlib.crc32(method.encode())
    other = Look(_OTHER_COLOURS[code % len(_OTHER_COLOURS)], _OTHER_MARKERS[code % len(_OTHER_MARKERS)])
    return METHOD_LOOKS.get(method, other)


def entitle(figure: Figure, summary: Mapping[str, Any], text: str) -> None:
    """A title for a picture of a fit, which says so if the fit did not converge."""
    failed, heading = summary["converged"] is False, f"{text} ({summary['method']})"
    figure.suptitle("NOT CONVERGED\n" * failed + heading, color=RED if failed else BLACK, fontsize=11)


@contextmanager
def drawing(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of that many inches, saved to `path` when the block ends.

    Math text is off, so a log axis needs a plain tick formatter.
    """
    settings: Any = matplotlib.rcParams
    fonts = {key: settings[key] for key in _THEIRS}
    fonts["font.family"] = [*settings["font.family"], "DejaVu Sans"]  # theirs may lack a minus sign
    with matplotlib.style.context(["default", fonts, _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the tables have the label
        figure = Figure(figsize=(width, height), layout=(layout := ConstrainedLayoutEngine()))
        yield figure
        layout.execute(figure)
        figure.set_layout_engine(None)  # or saving would draw it twice
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Creator": CREATOR})

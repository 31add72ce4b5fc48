"""A panel of loss against one setting: means, standard errors, and the 10th to 90th percentiles."""

import math
from collections import Counter
from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from irlx.errors import InputError
from irlx.experiments.case import ASK, LABEL, POPULATION
from irlx.experiments.summary import ROUNDING, Entry, group, is_number, rank, seed_count, series_name, show
from irlx.figures.layout import AXIS_NAMES, SECONDS, Page, effort_key
from irlx.figures.style import looks

MAX_LINES = 40
MOST_BANDS = 3  # in one panel. More lines get a figure of small panels
MOST_MARKED = 12  # points of a line
# The highest mean over the lowest: for a log scale, and for one that is linear near 0.
FAR_APART, TOO_FAR = 8, 1000
DODGE_POINTS = 1.6  # between neighbouring lines' markers, so that their error bars stay apart
FAINT: dict[str, Any] = {"color": "#C8C8C8", "linewidth": 0.8, "zorder": 1}
DESIGN_COLOURS = {"correlated": "#AA4499", "pooled": "#CC6677", "separate": "#117733"}
DESIGN_COLOURS |= {"information": "#AA4499", "random": "#CC6677", "entropy": "#117733"}


def is_geometric(values: list[float]) -> bool:
    """Whether sorted values are spaced more evenly on a log scale than on a linear one."""
    if len(values) < 3 or values[0] <= 0:
        return False
    unevenness = [np.ptp(steps) / steps.mean() for steps in (np.diff(np.log(values)), np.diff(values))]
    return bool(unevenness[0] < unevenness[1] and values[-1] >= 4 * values[0])


def _design(entry: Entry) -> str:
    return entry.settings.get(POPULATION) or entry.settings.get(ASK, "")


def squeezes(entries: list[Entry]) -> bool:
    """Whether a linear scale would press the best means onto the axis."""
    means = [entry.mean for entry in entries if math.isfinite(entry.mean)]
    low, high = min(means, default=0), max(means, default=0)
    return low > -ROUNDING and high > FAR_APART * max(low, ROUNDING)


def _log_ticks(axis: Any) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


class LossPanels:
    """Draws every panel of a figure alike: a line has one name and one look in all of them."""

    def __init__(self, entries: list[Entry], x: str, log_y: bool) -> None:
        self.x, self.log_y, self.looks = x, log_y, looks(entry.method for entry in entries)
        self.along = effort_key(entries) if x == SECONDS else x
        self.names: dict[Entry, str] = {}
        self.styles: dict[str, dict[str, Any]] = {}  # each line's colour and dashes
        kinds = Counter(method for method, _ in {(e.method, _design(e)) for e in entries})
        compared = [method for method, count in kinds.items() if count > 1]
        for method, own in sorted(group(entries, lambda e: e.method).items(), key=lambda item: rank(item[0])):
            for index, (name, members) in enumerate(self._lines(own).items()):
                dashes = (0, (4, 1.5, *(1, 1.5) * (index - 1))) if index else "-"
                self.names |= dict.fromkeys(members, name)
                # Where populations or rules are compared for one method alone, colour is free to tell them apart.
                kind = _design(members[0]) if compared == [method] else ""
                colour = DESIGN_COLOURS.get(kind, self.looks[method].colour)
                self.styles[name] = {"color": colour, "linestyle": dashes}
        if (lines := len(self.styles)) > MAX_LINES:
            raise InputError(f"That is {lines} lines, and the limit is {MAX_LINES}. Try --methods or --x.")
        values = {entry.settings[x] for entry in entries if x in entry.settings}
        self.values: list[Any] = list(self.styles) if x == "method" else sorted(values, key=rank)
        self.categorical = not all(map(is_number, self.values))
        self.crowded = len(self.styles) > MOST_BANDS and not self.categorical  # bands would hide one another

    def _lines(self, own: list[Entry]) -> dict[str, list[Entry]]:
        """One method's entries by line. A key that x fixes, as steps may fix burn-in, makes no new line."""
        keys = [key for key, _ in own[0].variant]
        at_each_x = group(own, lambda entry: entry.settings.get(self.along or "")).values()
        fixed = [k for k in keys if all(len({e.settings.get(k) for e in same}) == 1 for same in at_each_x)]
        hidden = [k for k in fixed if k not in (POPULATION, ASK, LABEL) or k == self.along]
        hidden = hidden if self.along in keys else []
        return group(own, lambda entry: series_name(entry.method, entry.variant.without(*hidden)))

    def lines(self, entries: list[Entry]) -> dict[str, list[Entry]]:
        found = group((entry for entry in entries if math.isfinite(entry.mean)), self.names.__getitem__)
        return {name: found[name] for name in self.styles if name in found}

    def _position(self, entry: Entry) -> float:
        if self.x == SECONDS:
            return entry.seconds
        value: Any = self.names[entry] if self.x == "method" else entry.settings[self.x]
        return self.values.index(value) if self.categorical else value

    def _has_x(self, entry: Entry) -> bool:
        return entry.seconds > 0 if self.x == SECONDS else self.x in entry.settings

    def size(self, page: Page) -> tuple[float, float]:
        """Of one row of panels with the legend, in inches."""
        width = 4.8 * max(map(len, page)) + 0.9 + 0.075 * max(map(len, self.styles))
        return width, max(4.1, 0.22 * len(self.styles) / len(page))

    def caption(self, entries: list[Entry], banded: bool = False) -> Iterator[str]:
        yield f"Mean over {seed_count(entries)}. Bars: one standard error."
        if banded or not self.crowded:
            yield "Shading: 10th to 90th percentile." + (" Grey: the other lines' means." if banded else "")
        if any(math.isinf(entry.mean) for entry in entries):
            yield "Infinite means are left out."
        if any(len(entry.seeds) and not self._has_x(entry) for entry in entries):
            yield "Level lines have no value on the x axis."
        if self.log_y:
            yield "The y scale is logarithmic."
        if any(entry.unconverged for entry in entries):
            yield "Hollow markers: most fits did not converge."

    def draw(self, axes: Axes, entries: list[Entry], only: str | None = None) -> None:
        """Every line in colour, or `only` one."""
        lines, at = self.lines(entries), {entry.settings.get(self.x) for entry in entries}
        if self.crowded and not only and not self.categorical and len(at) == 1 and None not in at:
            # Lone points have no dashes to tell them apart, so they stand side by side over their names.
            named = copy(self)
            named.x, named.values, named.categorical = "method", list(lines), True
            named.draw(axes, [entry for line in lines.values() for entry in line])
            axes.set_xticks(range(len(lines)), list(lines), rotation=50, size=8)
            axes.set_xlabel(f"{AXIS_NAMES.get(self.x, self.x)}: {show(*at)}")
            return
        self._x_axis(axes, entries)
        for name, line in lines.items():
            faint, banded = only not in (None, name), only == name or not self.crowded
            for entry in line:
                if not self._has_x(entry):
                    self._level(axes, entry, faint, banded)
            if line := [entry for entry in line if self._has_x(entry)]:
                line.sort(key=lambda entry: rank(entry.settings.get(self.along or "")))
                offset = 0 if only else list(self.styles).index(name) - (len(self.styles) - 1) / 2
                self._line(axes, line, offset, faint, banded)
        axes.grid(axis="y")
        axes.set_ylabel(entries[0].measure.title)
        if drawn := [entry for line in lines.values() for entry in line]:
            self._y_axis(axes, drawn, bool(only) or not self.crowded)

    def _y_axis(self, axes: Axes, entries: list[Entry], banded: bool) -> None:
        means, errors = np.array([(entry.mean, np.nan_to_num(entry.se)) for entry in entries]).T
        edges = [entry.percentile(q) for entry in entries for q in (10, 90) if banded]
        low, top = min([*edges, *means - errors]), max([*edges, *means + errors])
        if not (self.log_y and top > ROUNDING and means.min() > -ROUNDING):
            margin = 0.05 * (top - low) or 1
            axes.set_ylim(low - margin if means.min() < -ROUNDING else 0, top + margin)
        elif means.min() * TOO_FAR > top:
            axes.set_yscale("log", nonpositive="clip")
            axes.set_ylim(max(low / 1.2, means.min() / 4), top * 1.2)
            _log_ticks(axes.yaxis)
        else:
            least = 10 ** math.floor(math.log10(top) - 2)
            axes.set_yscale("symlog", linthresh=least, linscale=0.5)
            axes.set_ylim(-0.1 * least, top * 1.2)
            axes.set_ylabel(f"{axes.get_ylabel()}\n(linear below {least:g})")
            axes.set_yticks(ticks := [0, least, 10 * least, 100 * least], [f"{tick:g}" for tick in ticks])

    def _level(self, axes: Axes, entry: Entry, faint: bool, banded: bool) -> None:
        """An entry that is the same all along the axis."""
        style = FAINT if faint else self.styles[self.names[entry]] | {"linewidth": 1.2}
        axes.axhline(entry.mean, **style)
        if banded and not faint:
            axes.axhspan(entry.percentile(10), entry.percentile(90), color=style["color"], alpha=0.15, lw=0)
        if not faint:
            self._mark(axes, [1.0], [entry], axes.get_yaxis_transform())

    def _line(self, axes: Axes, line: list[Entry], offset: float, faint: bool, banded: bool) -> None:
        style, x = self.styles[self.names[line[0]]], np.array([self._position(e) for e in line], float)
        axes.update_datalim(np.column_stack([x, x]), updatey=False)
        axes.autoscale_view(scaley=False)
        if faint:
            axes.plot(x, [entry.mean for entry in line], marker="." if len(line) == 1 else "", **FAINT)
            return
        low, high = ([entry.percentile(q) for entry in line] for q in (10, 90))
        points = 0 if self.categorical or self.x == SECONDS else offset * DODGE_POINTS
        if self.categorical and self.x != "method":
            x += 0.8 * offset / len(self.styles)
        shifted = axes.transData + ScaledTranslation(points / 72, 0, axes.figure.dpi_scale_trans)
        if banded and (self.categorical or len(line) == 1):
            axes.vlines(x, low, high, color=style["color"], alpha=0.22, linewidth=8, transform=shifted)
        elif banded:
            axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0, transform=shifted)
        if not self.categorical:
            axes.plot(x, [entry.mean for entry in line], transform=shifted, **style)
        stride = math.ceil(len(line) / MOST_MARKED) if not self.categorical else 1
        self._mark(axes, x[::stride], line[::stride], shifted)

    def _mark(self, axes: Axes, x: Any, line: list[Entry], transform: Any) -> None:
        colour, marker = self.styles[self.names[line[0]]]["color"], self.looks[line[0].method].marker
        means, errors = np.array([(entry.mean, entry.se) for entry in line]).T
        axes.vlines(x, means - errors, means + errors, color=colour, lw=1.2, transform=transform, zorder=3)
        faces = ["white" if entry.unconverged else colour for entry in line]
        dots = axes.scatter(x, means, 34, faces, marker=marker, edgecolors=colour, transform=transform)
        dots.set(zorder=4, clip_on=False)

    def _x_axis(self, axes: Axes, entries: list[Entry]) -> None:
        axes.set_xlabel("" if self.x == "method" else AXIS_NAMES.get(self.x, self.x))
        if self.x == SECONDS:
            if seconds := [entry.seconds for entry in entries if entry.seconds > 0]:
                axes.set_xscale("log")
                axes.set_xlim(min(seconds) / 2, max(seconds) * 1.5)
                _log_ticks(axes.xaxis)
        elif self.categorical:
            labels = [show(value).replace(" (", "\n(") for value in self.values]
            crowded = len(labels) * max(map(len, labels)) > 50
            slant: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            axes.set_xticks(range(len(labels)), labels, **slant)
            axes.set_xlim(-0.6, len(labels) - 0.4)
        else:
            if geometric := is_geometric(self.values):
                axes.set_xscale("log")
                axes.xaxis.minorticks_off()
            ticks = self.values[:: math.ceil(len(self.values) / 9)]
            if geometric or all(np.diff(ticks) > 0.06 * np.ptp(ticks)):
                axes.set_xticks(ticks, [f"{value:g}" for value in ticks])

    def legend(self, figure: Figure) -> None:
        joined: Any = {"linestyle": ""} if self.categorical else {}
        markers = {name: self.looks[entry.method].marker for entry, name in self.names.items()}
        lines = [Line2D([], [], marker=markers[name], **own | joined) for name, own in self.styles.items()]
        figure.legend(lines, list(self.styles), loc="outside right center", handlelength=3)

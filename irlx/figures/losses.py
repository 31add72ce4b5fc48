"""A panel of loss against one setting: means, standard errors, and the 10th to 90th percentiles."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator
from matplotlib.transforms import ScaledTranslation

from irlx.errors import InputError
from irlx.experiments.summary import (
    ROUNDING,
    Entry,
    Labels,
    group,
    is_number,
    rank,
    series_name,
    show,
    without,
)
from irlx.figures.layout import AXIS_NAMES, SECONDS, effort_key
from irlx.figures.style import look

MAX_LINES = 40
DODGE_POINTS = 1.6  # between neighbouring lines' markers, so that their error bars stay apart
_PLAIN = "{:g}".format


def is_geometric(values: list[float]) -> bool:
    """Whether sorted values are spaced more evenly on a log scale than on a linear one."""
    if len(values) < 3 or values[0] <= 0:
        return False
    unevenness = [np.ptp(steps) / steps.mean() for steps in (np.diff(np.log(values)), np.diff(values))]
    return bool(unevenness[0] < unevenness[1] and values[-1] >= 4 * values[0])


def _log_ticks(axis: Any, low: float, high: float) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _PLAIN(value)))
    axis.set_minor_formatter(NullFormatter())


class LossPanels:
    """Draws every panel of a figure alike: a line has one name and one look in all of them."""

    def __init__(self, entries: list[Entry], x: str, log_y: bool) -> None:
        self.x, self.log_y = x, log_y
        self.along = effort_key(entries) if x == SECONDS else x
        self.names: dict[Entry, str] = {}
        self.styles: dict[str, dict[str, Any]] = {}
        for method, own in sorted(group(entries, lambda e: e.method).items(), key=lambda item: rank(item[0])):
            for index, (variant, members) in enumerate(self._lines(own).items()):
                name, (colour, marker) = series_name(method, variant), look(method)
                dashes = (0, (4, 1.5, *(1, 1.5) * (index - 1))) if index else "-"
                self.names |= dict.fromkeys(members, name)
                self.styles[name] = {"color": colour, "marker": marker, "linestyle": dashes}
        if len(self.styles) > MAX_LINES:
            raise InputError(
                f"That is {len(self.styles)} lines, and the limit is {MAX_LINES}. Try --methods or --x."
            )
        self.values = sorted({self._value(e) for e in entries if x == "method" or x in e.settings}, key=rank)
        self.categorical = not all(map(is_number, self.values))

    def _lines(self, own: list[Entry]) -> dict[Labels, list[Entry]]:
        """One method's entries by variant. A key that x fixes, as steps may fix burn-in, makes no new line."""
        keys = [key for key, _ in own[0].variant]
        at_each_x = group(own, lambda entry: entry.settings.get(self.along or "")).values()
        fixed = [
            key for key in keys if all(len({e.settings.get(key) for e in same}) == 1 for same in at_each_x)
        ]
        return group(own, lambda entry: without(entry.variant, *(fixed if self.along in keys else [])))

    def _value(self, entry: Entry) -> Any:
        return self.names[entry] if self.x == "method" else entry.settings[self.x]

    def _position(self, entry: Entry) -> float:
        if self.x == SECONDS:
            return entry.seconds
        return self._labels().index(self._value(entry)) if self.categorical else self._value(entry)

    def _labels(self) -> list[Any]:
        return list(self.styles) if self.x == "method" else self.values

    def has_x(self, entry: Entry) -> bool:
        return entry.seconds > 0 if self.x == SECONDS else self.x in entry.settings

    def draw(self, axes: Axes, entries: list[Entry]) -> None:
        positive = [entry.mean for entry in entries if entry.mean > ROUNDING]
        if self.log_y and positive:
            axes.set_yscale("log", nonpositive="clip")
        self._x_axis(axes, entries)
        for name, line in group((e for e in entries if len(e.seeds)), self.names.__getitem__).items():
            style = self.styles[name]
            for entry in line:
                if not self.has_x(entry):  # it is the same all along the axis
                    axes.axhline(
                        entry.mean, color=style["color"], linestyle=style["linestyle"], linewidth=1.2
                    )
                    axes.axhspan(
                        entry.percentile(10), entry.percentile(90), color=style["color"], alpha=0.07, lw=0
                    )
                    self._mark(axes, [1.0], [entry], style, axes.get_yaxis_transform())
            if line := [entry for entry in line if self.has_x(entry)]:
                self._line(axes, sorted(line, key=lambda e: rank(e.settings.get(self.along or ""))), name)
        axes.grid(axis="y")
        axes.set_ylabel("L1 value loss")
        if self.log_y and positive:
            top = max(max(entry.percentile(90), entry.mean) for entry in entries if len(entry.seeds))
            axes.set_ylim(min(positive) / 2, top * 1.3)
            _log_ticks(axes.yaxis, *axes.get_ylim())
        else:
            axes.set_ylim(bottom=0)

    def _line(self, axes: Axes, line: list[Entry], name: str) -> None:
        style, x = self.styles[name], np.array([self._position(entry) for entry in line], float)
        low, high = ([entry.percentile(q) for entry in line] for q in (10, 90))
        offset = list(self.styles).index(name) - (len(self.styles) - 1) / 2
        points = 0 if self.categorical or self.x == SECONDS else offset * DODGE_POINTS
        if self.categorical and self.x != "method":
            x += 0.8 * offset / len(self.styles)
        shifted = axes.transData + ScaledTranslation(points / 72, 0, axes.figure.dpi_scale_trans)
        if self.categorical or len(line) == 1:
            axes.vlines(x, low, high, color=style["color"], alpha=0.22, linewidth=8, transform=shifted)
        else:
            axes.fill_between(x, low, high, color=style["color"], alpha=0.09, linewidth=0, transform=shifted)
            axes.plot(
                x,
                [e.mean for e in line],
                color=style["color"],
                linestyle=style["linestyle"],
                transform=shifted,
            )
        axes.update_datalim(
            np.column_stack([np.tile(x, 3), [*low, *high, *(e.mean + np.nan_to_num(e.se) for e in line)]])
        )
        axes.autoscale_view()
        self._mark(axes, x, line, style, shifted)

    def _mark(self, axes: Axes, x: Any, line: list[Entry], style: dict[str, Any], transform: Any) -> None:
        colour, means, errors = style["color"], *np.array([(e.mean, e.se) for e in line]).T
        axes.vlines(
            x, means - errors, means + errors, color=colour, linewidth=1.2, transform=transform, zorder=3
        )
        faces = ["white" if entry.unconverged else colour for entry in line]
        axes.scatter(
            x,
            means,
            34,
            faces,
            marker=style["marker"],
            edgecolors=colour,
            transform=transform,
            zorder=4,
            clip_on=self.log_y and min(means) <= ROUNDING,
        )

    def _x_axis(self, axes: Axes, entries: list[Entry]) -> None:
        axes.set_xlabel("" if self.x == "method" else AXIS_NAMES.get(self.x, self.x))
        if self.x == SECONDS:
            if seconds := [entry.seconds for entry in entries if entry.seconds > 0]:
                axes.set_xscale("log")
                axes.set_xlim(min(seconds) / 2, max(seconds) * 1.5)
                _log_ticks(axes.xaxis, *axes.get_xlim())
        elif self.categorical:
            labels = [show(value).replace(" (", "\n(") for value in self._labels()]
            slant: Any = (
                {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
                if len(labels) * max(map(len, labels)) > 50
                else {}
            )
            axes.set_xticks(range(len(labels)), labels, **slant)
            axes.set_xlim(-0.6, len(labels) - 0.4)
        else:
            if geometric := is_geometric(self.values):
                axes.set_xscale("log")
                axes.xaxis.set_minor_locator(NullLocator())
            ticks = self.values[:: math.ceil(len(self.values) / 9)]
            if geometric or all(np.diff(ticks) > 0.06 * np.ptp(ticks)):
                axes.set_xticks(ticks, [_PLAIN(value) for value in ticks])

    def legend(self) -> dict[str, Line2D]:
        joined: Any = {"linestyle": ""} if self.categorical else {}
        return {name: Line2D([], [], **style | joined) for name, style in self.styles.items()}

"""The pictures of a fit."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from irlx.data.mdp import MDP, WORDS
from irlx.figures import written
from irlx.figures.choices import busiest, draw_along_states, draw_choices
from irlx.figures.learning import draw_learning
from irlx.figures.notebook import Figures, Kept
from irlx.figures.ranking import draw_ranking
from irlx.figures.style import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    Margins,
    Target,
    drawing,
    entitle,
    stacked_panels,
)
from irlx.figures.subjects import draw_subjects
from irlx.figures.types import draw_labels, draw_rewards
from irlx.fitting.result import Fit
from irlx.model.parameters import TRANSITIONS
from irlx.model.priors.standard import PINNED
from irlx.report.population import Wording
from irlx.report.rows import caveats, extremes, row_kind, row_names, shown_estimates

MOST_INTERVALS = 36
SHORT_LABEL = 8  # letters, for which a margin can be guessed
MOST_TRACED = 300  # draws of a chain
MOST_CELLS = 4_000_000
ARROWS_UP_TO = 110  # cells a side
OF_TABLES = {
    "types": draw_labels,
    "subjects": draw_subjects,
    "ranking": draw_ranking,
    "learning": draw_learning,
}


def draw_fit(fit: Fit, folder: Path) -> None:
    for name, draw in _pictures(fit).items():
        draw(fit, folder / f"{name}.png")


def figures_of(fit: Fit) -> Figures:
    found = Figures()
    for name, draw in _pictures(fit).items():
        draw(fit, Kept(name, found))
    return found


def _pictures(fit: Fit) -> dict[str, Callable[[Fit, Target], None]]:
    """Those that the fit has something to show in."""
    study, rewards = fit.has_data and fit.study, fit.tables.get("weights", fit.rewards)
    has_rewards = rewards is not None and rewards["mean"].notna().any()
    wanted: dict[str, Callable[[Fit, Target], None]] = {}
    if has_rewards and ("weights" in fit.tables or "ranking" not in fit.tables):
        wanted["intervals"] = draw_rewards if "shares" in fit.tables else _intervals
    wanted |= {"choices": draw_choices} if study and fit.summary["decisions"] else {}
    wanted |= {"traces": _traces} if fit.draws else {}
    if study and not fit.summary.get("logged_outcomes"):
        wanted |= {"states": draw_along_states} if study.mdp.grid is None else {"map": _map}
    wanted |= {name: draw for name, draw in OF_TABLES.items() if name in fit.tables}
    if fit.summary.get("written"):
        own = {"subjects": written.draw_subjects, "groups": written.draw_groups}
        wanted |= {name: draw for name, draw in own.items() if name in fit.tables}
        wanted |= {"intervals": written.draw_parameters} if len(fit.parameters) else {}
        wanted |= (
            {"curve": written.draw_curve} if study and fit.summary["decisions"] and not study.learns else {}
        )
    return wanted


def _intervals(fit: Fit, target: Target) -> None:
    table, text = shown_estimates(fit.tables, fit.summary, Wording.of(fit.summary).of_mean)
    shown = extremes(table, MOST_INTERVALS)
    flags = caveats(shown, fit.summary)
    names = [f"{name} ({flag})" if flag else name for name, flag in zip(row_names(shown), flags, strict=True)]
    y, colours = np.arange(len(shown)), [GREY if flag else BLUE for flag in flags]
    longest = max(map(len, names))
    margins = (
        Margins.of(fit.summary, 0.55)._replace(left=0.5 + 0.14 * longest) if longest <= SHORT_LABEL else None
    )
    with drawing(target, 6 + 0.07 * longest, 1.6 + 0.22 * len(shown), margins) as figure:
        axes = figure.subplots()
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(y, shown["q05"], shown["q95"], colours)
        axes.scatter(shown["mean"], y, 20, colours, zorder=3)
        axes.set_xlabel("reward" if fit.weights is None else "weight")
        axes.set(ylabel=row_kind(table), ylim=(len(y) - 0.4, -0.6))
        axes.set_yticks(y, names)
        axes.grid(axis="x")
        text += ", with 90% intervals" if shown["sd"].notna().any() else ""
        if len(shown) < len(table):
            axes.axhline(len(y) - len(y) // 3 - 0.5, color=GREY, linestyle=":")
            text += f"\nthe highest and lowest of {len(table):,}"
        entitle(figure, fit.summary, text)


def _traces(fit: Fit, target: Target) -> None:
    table, key = (fit.rewards, "rewards") if fit.weights is None else (fit.weights, "weights")
    if fit.summary.get("written") and len(fit.parameters):
        table, key = fit.parameters.rename(columns={"parameter": "feature"})[:6], "parameters"
    elif fit.summary.get("written"):
        table, key = fit.rewards[:1], "weights"
    shown = table if key == "parameters" else extremes(table, 4)
    series = [(name, x) for name, x in fit.draws.items() if x.ndim == 2 and name != TRANSITIONS]
    if "spread" in fit.draws:  # a written model may leave some out
        first = np.argmax(
            fit.draws["spread"].mean(axis=(0, 1)) > 10 * PINNED * bool(fit.summary.get("written"))
        )
        series.append(("the first spread", fit.draws["spread"][..., first]))
    flat = fit.draws[key].reshape(*fit.draws[key].shape[:2], -1)
    names = zip(row_names(shown), shown.index, strict=True)
    series += [(name if key == "parameters" else f"{key[:-1]} of {name}", flat[..., i]) for name, i in names]
    stride = 1 + fit.draws[key].shape[1] // MOST_TRACED
    with drawing(target, 8, 0.9 + 1.2 * len(series), Margins.of(fit.summary, 0.55, 0.35)) as figure:
        panels = stacked_panels(figure, len(series), 3)
        for axes, (name, values) in zip(panels, series, strict=True):
            axes.set_prop_cycle(color=[BLUE, ORANGE, GREEN, PINK])
            axes.plot(np.arange(values.shape[1])[::stride], values.T[::stride], linewidth=0.5, alpha=0.75)
            axes.set_title(name, loc="left")
        panels[-1].set_xlabel("kept draw, after burn-in")
        entitle(figure, fit.summary, "Traces, one colour a chain")


def _map(fit: Fit, target: Target) -> None:
    mdp, (policy, which), rewards = fit.study.mdp, busiest(fit.policy), fit.rewards
    if shared := [name for name in WORDS if name in rewards]:
        acting = rewards.merge(policy[[*shared, "state"]].drop_duplicates())
        ends = rewards[~rewards["state"].isin(policy["state"])].drop_duplicates("state")
        rewards = pd.concat([acting, ends]).drop(columns=shared)
    assert mdp.grid is not None
    cells = mdp.grid.squares
    low, high = cells.min(axis=0), cells.max(axis=0)
    height, width = high - low + 1
    if height * width > MOST_CELLS:
        return
    by_state = (rewards["action"] == "").all()
    chosen = policy.merge(rewards, on=["state", "action"]).eval("mean = mean * probability")
    value = (rewards if by_state else chosen).groupby("state")["mean"].sum(min_count=1)
    image = np.full((height, width), np.nan)
    image[*(cells - low).T] = value.reindex(mdp.states.names, fill_value=0.0)
    has_reward = rewards["mean"].notna().any()
    inches = min(0.6, 11 / max(height, width))
    with drawing(target, max(6.5, width * inches + 2), max(3, height * inches + 1.7)) as figure:
        axes = figure.subplots()
        axes.set_facecolor("#444444")
        extent = (low[1] - 0.5, high[1] + 0.5, high[0] + 0.5, low[0] - 0.5)
        if not has_reward:
            image[*(cells - low).T] = 0.0
        size = np.nanmax(np.abs(image)) or 1.0
        # The ends of the colour scale stay light enough for black arrows.
        picture = axes.imshow(
            image, "RdBu", vmin=-1.4 * size, vmax=1.4 * size, extent=extent, interpolation="nearest"
        )
        if has_reward:
            label = "reward" if by_state else "reward of the recommended action"
            figure.colorbar(picture, label=label, shrink=0.8).ax.set_ylim(-size, size)
        axes.set(xlabel="column", ylabel="row")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if legible := max(height, width) <= ARROWS_UP_TO:
            _arrows(axes, mdp, policy, inches)
        entitle(figure, fit.summary, f"Recommended policy{which}" if legible else "Map, too large for arrows")


def _arrows(axes: Axes, mdp: MDP, policy: pd.DataFrame, inches: float) -> None:
    assert mdp.grid is not None
    taken = policy.assign(seen=policy.groupby("state")["visits"].transform("sum") > 0)
    taken = taken[taken["probability"] > 0]
    row, column = mdp.grid.squares[mdp.states.find(taken["state"])].T
    length = 0.25 + 0.4 * taken["probability"].to_numpy()
    down, right = mdp.grid.moves[mdp.actions.find(taken["action"])].T * length
    back = np.where(taken["probability"] > 0.999, 0.5, 0.0)  # a lone arrow is centred in its cell
    colours = np.where(taken["seen"], BLACK, "#999999")
    shape: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "width": 0.05}
    axes.quiver(column - back * right, row - back * down, right, down, color=colours, **shape)
    over = mdp.states.find(policy["destination"][:1]) if "destination" in policy else np.empty(0)
    ends = mdp.grid.squares[np.r_[mdp.given.place[mdp.given.dynamics.terminal], over].astype(int)]
    axes.scatter(ends[:, 1], ends[:, 0], (30 * inches) ** 2, marker="s", facecolors="none", edgecolors=BLACK)
    key = {"grey arrow: no decision seen": not taken["seen"].all(), "square: episodes end": len(ends)}
    axes.set_title("; ".join(text for text, needed in key.items() if needed), color=GREY)

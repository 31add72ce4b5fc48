"""A learner's curve over the trials, and its staying after a win or a loss, beside the model's."""

import numpy as np

from irlx.figures.style import BLACK, BLUE, Target, drawing, entitle
from irlx.fitting.result import Fit


def draw_learning(fit: Fit, target: Target) -> None:
    table = fit.tables["learning"]
    curve, staying = (table[table["figure"] == name] for name in ("curve", "staying"))
    best = "the action that paid best" if fit.summary["logged_outcomes"] else "the recommended action"
    with drawing(target, 9, 4.2) as figure:
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        trial = [np.mean([int(end) for end in label.split(" to ")]) for label in curve["group"]]
        left.fill_between(trial, curve["q05"], curve["q95"], color=BLUE, alpha=0.2, linewidth=0)
        left.plot(
            trial, curve["mean"], color=BLUE, label="the model, given the same history, with 90% intervals"
        )
        left.scatter(trial, curve["share"], 18, BLACK, zorder=3, label="observed")
        left.set(xlabel="trial", ylabel=f"share choosing {best}")
        x = np.arange(len(staying))
        right.vlines(x, staying["q05"], staying["q95"], BLUE, alpha=0.2, linewidth=22)
        right.scatter(x, staying["mean"], 500, BLUE, marker="_")
        right.scatter(x, staying["share"], 18, BLACK, zorder=3)
        right.set_xticks(x, [label.replace("after a ", "after a\n") for label in staying["group"]])
        right.set(xlim=(-0.6, len(x) - 0.4), ylabel="share repeating the state's last action")
        figure.legend(loc="outside lower center", ncols=2)
        entitle(figure, fit.summary, "Learning, and staying")

"""What `irlx plot` draws, read back from the figure."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from irlx.figures.losses import is_geometric
from irlx.figures.style import METHOD_LOOKS
from tests.experiments.helpers import folder_of, made_up


@pytest.fixture
def plot(irlx, monkeypatch):
    """The figures drawn from groups of made-up rows."""
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **_: figures.append(figure))

    def draw(groups, options=""):
        folder_of(Path("a"), *groups)
        assert irlx(f"plot a {options}").status == 0
        return figures

    return draw


def lines(axes):
    return [line.get_xydata().tolist() for line in axes.lines]


def markers(axes):
    return [found for found in axes.collections if isinstance(found, PathCollection)]


def test_means_bars_bands_and_hollow_markers(plot):
    losses = np.arange(11.0)
    (figure,) = plot([made_up("mh", losses * eta, {"demo.eta": eta}, converged=eta < 4) for eta in (1, 2, 4)])
    (axes,) = figure.axes
    band, bars, points = axes.collections
    assert (axes.get_xscale(), lines(axes)) == ("log", [[[1, 5], [2, 10], [4, 20]]])
    assert set(map(tuple, band.get_paths()[0].vertices)) == {(x, x * y) for x in (1, 2, 4) for y in (1, 9)}
    assert np.allclose([bar[:, 1] for bar in bars.get_segments()], [[4, 6], [8, 12], [16, 24]])
    assert [tuple(face) == (1, 1, 1, 1) for face in points.get_facecolors()] == [False, False, True]
    assert "did not converge" in figure.get_supxlabel()


def test_other_swept_settings_become_panels_lines_and_pages(plot):
    grid = product(("state_action", "state"), (10, 20, 30, 40), (1, 2, 3, 4, 5), (0, 100))
    keys = ("reward", "demo.length", "demo.eta", "method.penalty")
    figures = plot([made_up("lp", [sum(values[1:])], zip(keys, values, strict=True)) for values in grid])
    assert [len(figure.axes) for figure in figures] == [6, 2]
    last = figures[1].axes[1]
    assert (last.get_title(), last.get_xscale()) == ("A reward for each state\ndemo.length=40", "linear")
    assert lines(last) == [[[eta, 40 + eta + penalty] for eta in range(1, 6)] for penalty in (0, 100)]
    assert last.lines[0].get_linestyle() != last.lines[1].get_linestyle()


def test_the_x_axis_and_the_methods_can_be_chosen(plot):
    grid = product(("mh", "lp"), (1, 2, 3), (10, 20))
    groups = [
        made_up(method, [eta * length], {"demo.eta": eta, "demo.length": length})
        for method, eta, length in grid
    ]
    (figure,) = plot(groups, "--x length --methods lp --log-y")
    assert [lines(axes) for axes in figure.axes] == [[[[10, 10 * eta], [20, 20 * eta]]] for eta in (1, 2, 3)]
    assert (figure.axes[0].get_yscale(), figure.axes[0].lines[0].get_color()) == (
        "log",
        METHOD_LOOKS["lp"].colour,
    )


def test_chain_lengths_are_drawn_as_cpu_time(plot):
    groups = [
        made_up("mh", [9 / n], {"method.samples": 9 * n, "method.burn_in": n}, seconds=n / 2)
        for n in (1, 3, 9)
    ]
    (figure,) = plot([made_up("demonstrator", [7], seconds=0), *groups])
    assert lines(figure.axes[0]) == [[[0, 7], [1, 7]], [[0.5, 9], [1.5, 3], [4.5, 1]]]


def test_names_make_a_categorical_axis(plot):
    (figure,) = plot([made_up("lp", [len(env)], {"env": env}) for env in ("random_mdp", "$a_{$")])
    axes = figure.axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["$a_{$", "random_mdp"]
    assert (lines(axes), markers(axes)[0].get_offsets().tolist()) == ([], [[0, 5], [1, 10]])


def test_a_crowded_panel_with_one_x_names_its_points(plot):
    points = [(10, 1), (10, 2), (10, 4), (20, 4)]
    groups = [
        made_up(method, [1 + penalty], {"demo.length": length, "demo.eta": eta, "method.penalty": penalty})
        for (length, eta), method, penalty in product(points, ("lp", "mwal"), (0, 1))
    ]
    curves, lone = plot(groups)[0].axes
    assert len(lines(curves)) == 4
    assert [label.get_text() for label in lone.get_xticklabels()][:2] == ["lp (penalty=0)", "lp (penalty=1)"]
    assert [dots.get_offsets().tolist() for dots in markers(lone)] == [[[i, 1 + i % 2]] for i in range(4)]
    assert lone.get_xlabel().endswith(": 4")


def test_true_against_assumed_behaviour_is_a_matrix(plot):
    agents = {"softmax": 1, "epsilon_greedy": 2}
    groups = [
        made_up("mh", [10 * agents[t] + agents[a]], {"demo.agent": t, "agent": a})
        for t in agents
        for a in agents
    ]
    (figure,) = plot([*groups, *(made_up("cloning", [agents[t]], {"demo.agent": t}) for t in agents)])
    assert figure.axes[0].images[0].get_array().tolist() == [[1, 11, 12], [2, 21, 22]]


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_a_single_point_with_no_loss_and_odd_text_is_saved(irlx, suffix, start):
    folder_of(Path("a"), made_up("_$a_{$", [0.0]))
    outcome = irlx(f"plot a --log-y --format {suffix}")
    assert Path(outcome.out.strip()).read_bytes().startswith(start)


def test_a_column_that_the_environment_lacks_is_refused_as_an_axis(irlx):
    rows = made_up("lp", [1.0])
    folder_of(Path("a"), [row | {"config": row["config"].replace("n_states", "id")} for row in rows])
    outcome = irlx("plot a --x n_states")
    assert (outcome.status, "no such column" in outcome.err) == (2, True)


def test_geometric_grids_are_recognised():
    assert all(map(is_geometric, ([30, 100, 300, 1000], [9, 16, 25, 49, 100], [0.5, 1, 2])))
    assert not any(map(is_geometric, ([1, 2, 3, 4, 5], [0, 1, 10], [1, 100], [0.5, 0.9, 0.99])))


def test_each_method_has_its_own_colour_and_marker():
    assert all(len(set(column)) == len(METHOD_LOOKS) for column in zip(*METHOD_LOOKS.values(), strict=True))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("plot nowhere", "no such folder"),
        ("plot .", "These are: a"),
        ("plot failed", "no finished rows"),
        ("report a nowhere", "no such folder"),
        ("plot a --x etta", "Did you mean 'eta'"),
        ("plot a --methods mh,lp", "no rows of 'lp'"),
        ("plot a --format gif", "gif"),
    ],
)
def test_bad_input_is_refused(irlx, command, cause):
    folder_of(Path("a"), made_up("mh", [1.0]))
    folder_of(Path("failed"), made_up("mh", [1.0], error="It raised"))
    outcome = irlx(command)
    assert (outcome.status, cause in outcome.err) == (2, True)
    assert not Path("a/figures").exists()

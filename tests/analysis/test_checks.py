"""Each check finds the misfit that it is for, and passes data from the model."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import irlx
from irlx.analysis import checks, sequence, statistics
from irlx.data.decisions import Decisions
from irlx.mdp.dynamics import Dynamics
from irlx.model.replicates import Replicates
from irlx.report.answer import answer
from scripts import alarms, uses
from tests.helpers import QUICK, frame, real_data

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")


def failed(fit):
    return {check["name"] for check in fit.summary["checks"] if not check["passed"]}


def fitted(seed, behave, cuts=(30,) * 200, keep=lambda demos: demos):
    """`behave` turns the true Q (S, A), the episode and the previous action into scores."""
    case, rng = uses.draw_case(seed)
    q = uses.optimal_q(case, case.p, soft=True)
    demos = uses.demonstrate(case, lambda *context: softmax(behave(q, *context), axis=1), cuts, rng)
    return uses.fit_case(case._replace(keys={"features": case.features}), keep(demos), method="maxent")


def test_data_from_the_model_pass():
    assert sum(uses.outcome(seed, "maxent").alarm for seed in range(12)) <= 1
    fit = fitted(0, lambda q, *_: q)
    names = [
        "choices",
        "episode_length",
        "episode_ending",
        "history",
        "dependence",
        "drift",
        "subjects",
        "gamma",
    ]
    assert [check["name"] for check in fit.summary["checks"]] == names and "MISFIT" not in str(fit)


def test_a_missing_feature():
    fit = fitted(2, lambda q, *_: q + np.eye(q.shape[1])[0] * (np.arange(len(q)) % 2)[:, None])
    assert failed(fit) - {"gamma"} == {"choices"}  # another gamma may stand in for part of it
    assert str(fit).splitlines()[2].startswith("MISFIT")


def test_repeating_the_last_action():
    assert "history" in failed(fitted(2, lambda q, _, last: q + np.eye(q.shape[1])[last]))


def test_unlike_subjects():
    assert "subjects" in failed(fitted(2, lambda q, episode, _: q * (0.5 + episode % 2)))


def test_subjects_who_share_no_state():
    rng = np.random.default_rng(0)
    x, subject = rng.normal(size=(1200, 2, 1)), np.arange(1200) // 12
    state, option = np.divmod(np.arange(2400), 2)
    for spread, expected in ((0, set()), (1, {"subjects"})):
        taste = 0.5 + spread * rng.normal(size=100)[subject]
        action = np.argmax(x[..., 0] * taste[:, None] + rng.gumbel(size=(1200, 2)), axis=1)
        table = {
            "subject": subject[state],
            "state": state,
            "action": option,
            "chosen": option == action[state],
        }
        fit = irlx.fit(choices=pd.DataFrame(table).assign(x=x.ravel()), method="maxent")
        assert failed(fit) == expected


def test_only_long_episodes_were_kept():
    def long(demos):
        return demos[demos.groupby("episode")["state"].transform("size") > 60]

    assert "episode_length" in failed(fitted(0, lambda q, *_: q, (300,) * 400, long))


def test_an_ending_that_the_model_misses():
    """The transitions make the water a matter of luck, but every mouse gets there."""
    table = "state,action,next_state,probability\n" + "".join(
        f"hall,{action},{onto},{p}\n" for action in "ab" for onto, p in (("wet", 0.15), ("dry", 0.85))
    )
    table += "wet,drink,water,1\ndry,leave,home,1\n"
    first = np.random.default_rng(0).choice(["a", "b"], 80)
    demos = pd.DataFrame([(i, *row) for i in range(80) for row in (("hall", first[i]), ("wet", "drink"))])
    demos.columns = ["episode", "state", "action"]
    fit = irlx.fit(frame(table), demos, terminal=["water", "home"], method="maxent")
    (check,) = (check for check in fit.summary["checks"] if not check["passed"])
    assert check["name"] == "episode_ending" and check["observed"] in (0, 1)
    assert sorted([abs(check["observed"] - check[end]) for end in ("q05", "q95")])[0] > 0.7


def test_cut_offs_follow_the_kaplan_meier_estimate():
    p = np.zeros((2, 2, 2))
    p[0, 0, 0] = p[0, 1, 1] = 1
    lengths, quits = np.array([1, 2, 3, 4, 5]), np.array([True, False, True, False, True])
    episode, step = np.repeat(np.arange(5), lengths), np.concatenate([np.arange(n) for n in lengths])
    pair = (quits[episode] & (step == lengths[episode] - 1)).astype(int)
    seen = Decisions(3, pair, episode, step, 0 * step, np.ones(15))
    design, rng = Replicates(seen, Dynamics.from_dense(p), 100, longest=9), np.random.default_rng(0)
    cuts = design.cuts.draw(np.repeat(np.arange(5), 20_000), rng).reshape(5, -1)
    shares = np.array([[np.mean(row == cut) for cut in (2, 4, 9)] for row in cuts])
    expected = [[1 / 4, 3 / 8, 3 / 8], [1, 0, 0], [0, 1 / 2, 1 / 2], [0, 1, 0], [0, 0, 1]]
    assert shares == pytest.approx(np.array(expected), abs=0.01)


@pytest.mark.parametrize("cuts", [(30,) * 200, (6000,)])
def test_a_sample_of_long_data_gives_the_same_verdicts(cuts, monkeypatch):
    monkeypatch.setattr(checks, "MOST_ROWS", 2000)
    monkeypatch.setattr(checks, "LONGEST", 50)
    assert not failed(fitted(2, lambda q, *_: q, cuts))
    assert "history" in failed(fitted(2, lambda q, _, last: q + np.eye(q.shape[1])[last], cuts))


def test_real_mice_remember():
    folder = real_data("labyrinth")
    fit = irlx.fit(folder / "transitions.csv", folder / "train.parquet", reward="state", method="maxent")
    assert failed(fit) == {"choices", "history", "dependence", "drift", "lapse"}
    assert "Choices depend on history" in "\n".join(str(fit).splitlines()[:8])


def test_real_learners_depend_on_their_past_and_drift():
    folder = real_data("two_step")
    fit = irlx.fit(
        folder / "transitions.csv", folder / "demos.csv", terminal=["end"], gamma=1, method="maxent"
    )
    assert {"dependence", "drift"} <= failed(fit)


@pytest.mark.parametrize("fault", [None, *alarms.FAULTS])
@pytest.mark.parametrize("kind", ["maxent", "choices"])
def test_each_fault_fails_its_check(kind, fault):
    found = alarms.failed(kind, (fault,) if fault else (), 1, method="maxent")
    assert fault in found if fault else not found


@pytest.mark.parametrize("kind", ["population", "logs", "types"])
def test_every_kind_of_fit_has_them(kind):
    fit = irlx.fit(**alarms.KINDS[kind](("dependence",), np.random.default_rng(1)), threads=1)
    assert set(alarms.FAULTS) <= {check["name"] for check in fit.summary["checks"]}
    assert "dependence" in failed(fit) and fit.summary["regret_bound"] is None


def test_the_order_figures_are_standard_over_all_permutations():
    choices, zero = [0, 0, 0, 1, 1, 2], np.zeros(3, int)
    orders = [Decisions.tallied(3, np.array(order), np.ones(6)) for order in set(permutations(choices))]
    found = pd.DataFrame(
        [sequence.by_counting(d, zero, np.arange(3), np.array([0.6, 0.3, 0.1])) for d in orders]
    )
    variance = np.var([np.sum(np.diff(d.pair) == 0) for d in orders])
    assert found[["repeats", "likelier"]].mean().to_numpy() == pytest.approx(0, abs=1e-9)
    assert found["repeats"].var(ddof=0) == pytest.approx(variance / (variance + 1))
    assert found["likelier"].var(ddof=0) == pytest.approx(1)


def test_the_next_episode_follows_from_how_the_last_ended():
    """The first choice is the room that the last episode happened to reach, so it repeats only by chance."""
    table = "state,action,next_state,probability\n"
    table += (
        "".join(f"hall,{a},{room},0.5\n" for a in "xy" for room in "xy") + "x,leave,out,1\ny,leave,out,1\n"
    )
    rooms = np.random.default_rng(0).choice(["x", "y"], 100)
    rows = [(i, *row) for i, room in enumerate(rooms) for row in (("hall", rooms[i - 1]), (room, "leave"))]
    demos = pd.DataFrame(rows, columns=["episode", "state", "action"])
    assert failed(irlx.fit(frame(table), demos, terminal=["out"], method="maxent")) == {"dependence"}


def test_the_levels_check_is_the_score_test_and_names_the_feature():
    rng = np.random.default_rng(0)
    brand, price = rng.integers(1, 4, (2, 400, 3))
    chosen = np.eye(3)[np.argmax(0.8 * (brand == 2) - 0.5 * price + rng.gumbel(size=(400, 3)), axis=1)]
    state, action = np.divmod(np.arange(1200), 3)
    table = pd.DataFrame({"state": state, "action": action, "chosen": chosen.ravel().astype(int)})
    table = table.assign(price=price.ravel(), brand=brand.ravel())
    slope = irlx.fit(choices=table, method="maxent")
    levels = irlx.fit(choices=table.assign(second=1 * (table["brand"] == 2)), method="maxent")
    (check,) = (check for check in slope.summary["checks"] if check["name"] == "levels")
    ratio = 2 * (levels.summary["log_likelihood"] - slope.summary["log_likelihood"])
    assert check["observed"] == pytest.approx(statistics.as_normal(ratio, 1), rel=0.06)
    assert not check["passed"] and check["what"].endswith("for 'brand'") and not failed(levels)
    assert "'brand'" in str(slope).split("\n\n")[0]
    assert slope.summary["regret_bound"] is None and "No regret bound" in str(slope)
    assert levels.summary["regret_bound"] is not None and "if the model is right" in str(levels)


def test_counted_rows_and_their_sorted_copies_raise_no_alarm():
    table = alarms.counts((), np.random.default_rng(1))["choices"]
    copies = table.loc[table.index.repeat(table["count"])].drop(columns="count")
    copies["state"] += " " + copies.groupby(level=0).cumcount().astype(str)
    fits = [irlx.fit(choices=x, method="maxent") for x in (table, copies)]
    assert not failed(fits[0]) and not failed(fits[1])
    # Counts that are weights of whole menus are no sample.
    assert "choices" in failed(irlx.fit(choices=table[table["state"].str.endswith("0")], method="maxent"))


def leaky(chance, last_rows):
    """The transitions say that any step ends the episode with 0.05. Records are cut off at random."""
    case, rng = uses.draw_case(0)
    end = np.eye(len(case.p))[-1]
    case = case._replace(features=case.features[..., :2], p=np.where(end, 0, case.p + 0.01))
    true, stated = (
        case._replace(p=(1 - x) * case.p / case.p.sum(axis=2, keepdims=True) + x * end, keys={})
        for x in (chance, 0.05)
    )
    demos = alarms.walks(true, alarms.one_agent((), rng), rng.integers(1, 30, (1, 200)), True, rng)
    return uses.fit_case(stated, demos if last_rows else demos.dropna(), method="maxent")


def test_records_that_were_cut_off(tmp_path):
    shown = leaky(0.05, True)
    assert not failed(shown) and "episode_length" in [check["name"] for check in shown.summary["checks"]]
    assert "episode_length" in failed(leaky(0.15, True))
    assert not failed(leaky(0.05, False))
    irlx.save(shown, tmp_path / "fit")
    assert irlx.load(tmp_path / "fit").simulate().equals(shown.simulate())


def test_a_check_without_replicates_prints_its_own_sentence():
    fit = fitted(0, lambda q, *_: q, (10,) * 20)
    slight, clear = (checks.ratio_check("gamma", "nats gained", nats, "Try 0.5.") for nats in (5.4, 5.5))
    assert slight["passed"] and not clear["passed"]  # chi-square(1) passes 10.83 once in a thousand
    assert "  - Try 0.5." in answer(fit.summary | {"checks": [clear]}, fit.tables).splitlines()


def test_comparisons_of_one_step_need_no_level():
    table = frame("state,action,next_state,probability\nshop,a,end,1\nshop,b,end,1")
    paths, votes = (
        frame("episode,state,action\na,shop,a\nb,shop,b"),
        frame("better,worse,count\na,b,8\nb,a,2"),
    )
    fit = irlx.fit(table, paths=paths, comparisons=votes, terminal=["end"], method=QUICK)
    assert not any("level" in line for line in fit.summary["warnings"])


@pytest.mark.parametrize("bend", [0, 2])
def test_comparisons_show_levels_too(bend):
    rng, items = np.random.default_rng(0), pd.DataFrame({"state": "shop", "action": range(9)})
    brand = items["action"].to_numpy() % 3
    pairs = rng.integers(9, size=(300, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    worth = (0.5 * brand + bend * (brand == 1))[pairs] + rng.gumbel(size=pairs.shape)
    votes = pd.DataFrame(np.take_along_axis(pairs, np.argsort(-worth), 1), columns=["better", "worse"])
    tables = {
        "features": items.assign(brand=brand),
        "paths": items.assign(episode=range(9)),
        "comparisons": votes,
    }
    fit = irlx.fit(
        items.assign(next_state="end", probability=1), **tables, terminal=["end"], gamma=0, method=QUICK
    )
    assert {check["name"]: check["passed"] for check in fit.summary["checks"]}["levels"] == (not bend)

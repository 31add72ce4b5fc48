"""`recommend`, against dense solves."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from scripts import caution, uses
from tests.helpers import BRIEF, DEMOS, FEATURES, TRANSITIONS, frame, irlx_command, read, real_data, write

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
GO = "state,action\nhome,go\nroad,go\n"


def table_of(policy):
    state, action = np.nonzero(policy)
    return pd.DataFrame({"state": state, "action": action, "probability": policy[state, action]})


def dense(case, p, reward, gamma, policy=None, horizon=None):
    """The value of state 0, under the best policy if none is given."""
    acts, value = ~np.isin(np.arange(len(p)), case.terminal), np.zeros(len(p))
    if policy is not None and not horizon:
        chain = np.einsum("s,sa,sat->st", acts, policy, p)
        return np.linalg.solve(np.eye(len(p)) - gamma * chain, acts * np.sum(policy * reward, axis=1))[0]
    for _ in range(horizon or int(25 / (1 - gamma))):
        q = reward + gamma * p @ value
        value = acts * (q.max(axis=1) if policy is None else np.sum(policy * q, axis=1))
    return value[0]


@pytest.mark.parametrize(
    ("seed", "keys", "moved"),
    [
        (0, {}, False),
        (2, {}, True),
        (3, {}, False),
        (4, {"gamma": "infer"}, True),
        (6, {"horizon": 5}, False),
    ],
)
def test_values_and_regrets_match_a_dense_solve_for_each_draw(seed, keys, moved):
    case, rng = uses.draw_case(seed)
    mine = rng.dirichlet(np.ones(case.p.shape[1]), len(case.p))
    demos = uses.demonstrate(case, lambda *_: mine, [5] * 8, rng).drop(columns="subject")
    mdp = irlx.from_arrays(case.p, axes=uses.AXES, terminal=case.terminal)
    method = BRIEF | {"samples": 50}
    fit = irlx.fit(mdp, demos, **case.keys | {"gamma": 0.9, "method": method} | keys)
    p = uses.random_transitions(*mine.shape, rng) if moved else case.p
    world = irlx.from_arrays(p, axes=uses.AXES, terminal=case.terminal) if moved else None
    found = fit.recommend(world, policy={"mine": table_of(mine)})

    draws = {name: x.reshape(-1, *x.shape[2:]) for name, x in fit.draws.items()}
    rewards = (
        draws["rewards"].reshape(-1, *mine.shape)
        if seed % 2
        else [case.features @ w for w in draws["weights"]]
    )
    each = list(zip(rewards, np.broadcast_to(draws.get("gamma", 0.9), len(rewards)), strict=True))
    values, best = (
        np.array([dense(case, p, *one, policy, keys.get("horizon")) for one in each])
        for policy in (mine, None)
    )
    np.testing.assert_allclose(found.values["mine"], values, atol=1e-6)
    np.testing.assert_allclose(found.regrets["mine"], best - values, atol=1e-6)
    table = found.policies.set_index("policy")
    assert table["mean"]["mine"] == pytest.approx(values.mean())
    assert table["p_best"]["mine"] == np.mean(found.values.idxmax(axis=1) == "mine")
    assert table["difference"]["mine"] == pytest.approx(np.mean(values - found.values["recommended"]))
    assert table["regret"].idxmin() == "recommended"
    if not (keys or moved):
        assert found.policy["probability"].equals(fit.policy["probability"])
        seen = fit.policy.groupby("state")["visits"].transform("sum")
        np.testing.assert_allclose(
            found.policy["demonstrated"][seen > 0], (fit.policy["visits"] / seen)[seen > 0]
        )


def test_caution_lowers_the_tail_on_the_draws_of_another_fit_and_costs_on_average():
    found = caution.in_a_maze(seed=0)
    assert found.cautious_tail < 0.95 * found.greedy_tail and found.cautious_mean > found.greedy_mean
    assert found.reported_tail == pytest.approx(found.cautious_tail, rel=0.2)


@pytest.fixture(scope="module")
def errands():
    return irlx.fit(
        frame(TRANSITIONS), frame(DEMOS), features=frame(FEATURES), gamma=0.8, method=BRIEF | {"samples": 200}
    )


@pytest.mark.rendered
def test_the_command_writes_its_tables_and_names_policies_by_their_files(errands):
    irlx.save(replace(errands, summary=errands.summary | {"converged": True}), "fit", figures=False)
    Path("old").mkdir()
    (
        write(GO, "=go.csv"),
        write(GO, "recommended.csv"),
        write("state,action,note\nhome,stay,x\n", "old/idle.csv"),
    )
    line = "recommend fit --policy =go.csv --policy recommended.csv --policy old/idle.csv --caution 0.9 --out advice"
    said = irlx_command(line).out
    table = read("advice/policies.csv")
    assert list(table["policy"]) == [
        "recommended",
        "greedy",
        "demonstrated",
        "'=go",
        "recommended.csv",
        "idle",
    ]
    assert list(table)[1:9] == ["mean", "sd", "q05", "q95", "regret", "regret_bound", "tail_regret", "p_best"]
    assert table["p_best"][3] == table["p_best"][4]
    assert "Unused columns of policy (old/idle.csv): note" in said and "Caution" in said
    assert Path("advice/figures/regret.png").exists()
    assert "already holds" in irlx_command(line, expect=2).err
    assert (
        "would replace your"
        in irlx_command("recommend fit --policy advice/policy.csv --out advice --overwrite", expect=2).err
    )


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (GO + "moon,go\n", "line 4: the transitions have no state 'moon'"),
        (GO + "shop,fly\n", "line 4: the transitions have no action 'fly'"),
        (GO + "shop,stay\n", "line 4: state 'shop' has no action 'stay'"),
        (GO + "home,stay\n", "line 4: state 'home' is listed again. To mix"),
        (GO + "shop,\n", "line 4: the action is empty"),
        ("state,action\nhome,go\n", "gives no action for state 'road', which it can reach"),
        (
            "state,action,probability\nroad,go,1\nhome,go,0.5\nhome,stay,0.4\n",
            "line 3: the probabilities of state 'home' sum to 0.9,",
        ),
        ("state,action,probability\nhome,go,0\n", "line 2: the probabilities of state 'home' sum to 0,"),
        ("state,action,probability\nhome,go,-1\nhome,stay,2\n", "line 2: the probability -1 is below 0"),
        (
            "state,action,probability\nhome,stay,0.5\nhome,stay,0.5\n",
            "line 3: state 'home' is listed again with that",
        ),
    ],
)
def test_a_bad_policy_is_refused_with_its_line(errands, text, says):
    irlx.save(errands, "fit", figures=False)
    assert says in irlx_command(f"recommend fit --policy {write(text)} --out advice", expect=2).err
    assert not Path("advice").exists()


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"caution": 95}, "above 0 and below 1"),
        ({"caution": float("nan")}, "above 0 and below 1"),
        ({"caution": 0.999}, "needs 10,000 draws, and this fit has"),
        ({"policy": {"greedy": frame(GO)}}, "Two policies are called 'greedy'"),
        ({"policy": frame(GO), "columns": {"probability": "p"}}, "No table has a column for"),
    ],
)
def test_bad_options_are_refused(errands, keys, says):
    with pytest.raises(irlx.InputError, match=says):
        errands.recommend(**keys)


def test_a_fits_doubts_carry_over(errands):
    failed = {"converged": False, "checks": [{"name": "history", "passed": False}]}
    irlx.save(replace(errands, summary=errands.summary | failed), "fit", figures=False)
    said = irlx_command("recommend fit --out advice", expect=3).out
    assert said.startswith("NOT CONVERGED") and "failed the checks of history" in said
    assert read("advice/policies.csv")["regret_bound"].isna().all()


def test_a_method_with_no_uncertainty_gives_figures_at_its_estimate():
    fit = irlx.fit(frame(TRANSITIONS), frame(DEMOS), reward="state", method="lp")
    table = fit.recommend().policies
    assert table["regret"][0] == 0 and table[["q05", "regret_bound", "p_best"]].isna().all(axis=None)
    with pytest.raises(irlx.InputError, match="needs a fit with uncertainty"):
        fit.recommend(caution=0.9)


def test_at_gamma_1_a_policy_must_end_where_it_goes():
    cost = frame(FEATURES)[:4].assign(effort=1)
    fit = irlx.fit(
        frame(TRANSITIONS)[:6], frame(DEMOS), features=cost, terminal=["shop"], gamma=1, method=BRIEF
    )
    effort, fun = fit.draws["weights"].reshape(-1, 2).T
    np.testing.assert_allclose(fit.recommend(policy=frame(GO)).values["policy 1"], 14 / 3 * effort + 0 * fun)
    with pytest.raises(irlx.InputError, match="never ends an episode once it is in state 'home'"):
        fit.recommend(policy=frame("state,action\nhome,stay\n"))


def test_rusts_manager_is_told_a_mileage_and_a_cheaper_engine_lowers_it():
    files = [real_data("rust_bus") / f"{name}.csv" for name in ("transitions", "demos", "features")]
    fit = irlx.fit(*files[:2], features=files[2], gamma=0.9999, method="maxent")
    early = pd.DataFrame({"state": range(41), "action": ["keep"] * 40 + ["replace"]})
    with pytest.raises(irlx.InputError, match="no action for state '41'"):
        fit.recommend(policy=early)
    found = fit.recommend(policy={"early": early.reindex(range(90), method="ffill").assign(state=range(90))})
    assert found.policies["p_best"][0] > 0.95 and "keep from 0, then replace from 7" in found.text
    assert "then replace from 4" in fit.recommend(set={"RC": 4}).text


def test_from_logs_the_estimates_policy_gives_way_to_one_that_allows_for_guessed_transitions(monkeypatch):
    monkeypatch.setattr("irlx.analysis.recommend.MOST_DRAWS", 400)
    folder, columns = real_data("rust_bus"), {"state": "mileage_bin", "action": "decision", "episode": "bus"}
    keys = {"features": folder / "features.csv", "columns": columns, "gamma": 0.9999, "method": "maxent"}
    fit = irlx.fit(None, folder / "panel.csv", **keys)
    found = fit.recommend(policy={"own": fit.policy})
    assert found.regrets["own"].equals(found.regrets["at the estimate"])
    assert (
        found.regrets["recommended"].mean() < 0.8 * found.regrets["own"].mean() and "is guessed" in found.text
    )


def test_the_demonstrated_policy_carries_on_as_before_where_it_can(errands):
    def shown(*world, **keys):
        found = errands.recommend(*world, **keys)
        return found.policy.set_index(["state", "action"])["demonstrated"], found.text

    def renamed(text):
        return frame(text.replace("home,go", "home,leave"))

    policy, said = shown(renamed(TRANSITIONS), features=renamed(FEATURES))
    model = errands.policy.set_index(["state", "action"])["predicted"]["home", "go"]
    assert policy["home", "leave"] == pytest.approx(2 / 3 * model, abs=0.1) and "no longer on offer" in said
    assert shown(renamed(TRANSITIONS), features=renamed(FEATURES), set={"effort": -9})[0].equals(policy)

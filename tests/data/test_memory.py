"""An agent who remembers the previous state or action."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from scripts.worlds import World, random_moves
from tests.helpers import irlx_command, read, write

STATES, ACTIONS = 3, 2


def expanded(kind, seed=0):
    """The user's tables, and the same study with its states expanded by hand."""
    rng = np.random.default_rng(seed)
    p, kinds = random_moves(STATES, ACTIONS, STATES, rng), STATES if kind == "state" else ACTIONS
    big = np.zeros((kinds + 1, STATES, ACTIONS, kinds + 1, STATES))
    for s, a in product(range(STATES), range(ACTIONS)):
        big[:, s, a, 1 + (s if kind == "state" else a)] = p[s, a]
    size = (kinds + 1) * STATES
    world = World(big.reshape(size, ACTIONS, size), rng.normal(size=(size, ACTIONS, 2)), np.array([1, -0.5]))
    by_hand = world.transitions(), world.walk(world.policy(0.95, True), np.arange(30) % STATES, 20, rng)

    def folded(table):
        before, state = np.divmod(table["state"].astype(int), STATES)
        return table.assign(state=state, **{f"previous_{kind}": (before - 1).astype(str).replace("-1", "")})

    demos = folded(by_hand[1]).drop(columns=f"previous_{kind}")
    return (World(p, None, None).transitions(), demos, folded(world.features())), (*by_hand, world.features())


def fit_of(tables, **keys):
    return irlx.fit(*tables[:2], features=tables[2], **{"method": "maxent", "gamma": 0.95} | keys)


@pytest.mark.parametrize(("kind", "more"), [("state", {}), ("action", {}), ("action", {"horizon": 20})])
def test_memory_is_the_same_as_expanding_the_states_by_hand(kind, more, tmp_path):
    given, by_hand = expanded(kind)
    ours, theirs = fit_of(given, memory=kind, **more), fit_of(by_hand, **more)
    pd.testing.assert_frame_equal(ours.weights, theirs.weights, rtol=1e-4)
    assert f"previous_{kind}" in ours.policy and set(ours.policy["state"]) == {"0", "1", "2"}
    irlx.save(ours, tmp_path / "fit", figures=not more)
    again = irlx.load(tmp_path / "fit")
    assert again.predict().actions["mean"].to_numpy() == pytest.approx(
        theirs.predict().actions["mean"], rel=1e-4
    )
    assert len(again.predict().states) == STATES


def test_compare_finds_the_memory_and_a_simulation_fits_back():
    (transitions, demos, features), _ = expanded("action")
    fits = {kind: irlx.fit(transitions, demos, memory=kind, method="maxent") for kind in ("none", "action")}
    assert irlx.compare(fits)["fit"][0] == "action"
    assert len(fits["action"].rewards) == (ACTIONS + 1) * STATES * ACTIONS
    irlx.save(fit_of((transitions, demos, features), memory="action"), "fit", figures=False)
    command = irlx_command("simulate --fit fit --out made").out.splitlines()[-1]
    irlx_command(command.strip().removeprefix("irlx "))
    found = read("made/fit/weights.csv")
    assert np.all(np.abs(found["mean"] - read("made/true_weights.csv")["weight"]) < 4 * found["sd"])


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        (
            "memory=action",
            lambda x: x.drop_duplicates(["state", "action"]).iloc[:, :-1],
            "Add a column `previous_action`",
        ),
        ("memory=action", lambda x: x.assign(x0=x["state"], x1=x["action"]), "would change nothing"),
        ("", lambda x: x, "needs memory=action"),
        ("memory=state", lambda x: x, "needs memory=action"),
        ("memory=action", lambda x: x[1:], "no row for an empty previous_action and state '0'"),
        ("memory=action --independent", lambda x: x, "it needs paths"),
    ],
)
def test_bad_memory_is_refused(options, change, message):
    transitions, demos, features = expanded("action")[0]
    tables = {"transitions": transitions, "demos": demos, "features": change(features)}
    files = " ".join(f"--{name} {write(x.to_csv(index=False), f'{name}.csv')}" for name, x in tables.items())
    assert message in irlx_command(f"fit {files} {options} --out fit", expect=2).err
    assert not Path("fit").exists()


def test_an_expansion_past_the_limits_is_refused():
    state, onto = np.divmod(np.arange(400 * 400), 400)
    dense = pd.DataFrame({"state": state, "action": 0, "next_state": onto, "probability": 1 / 400})
    with pytest.raises(irlx.InputError, match=r"memory=state needs a copy of each state.*limit"):
        irlx.fit(dense, pd.DataFrame({"state": [0, 1], "action": 0}), memory="state")

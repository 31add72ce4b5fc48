"""The order of rows, and what a log shows of its endings."""

import numpy as np
import pandas as pd
import pytest

from irlx.errors import InputError
from irlx.files import chunks
from irlx.files.inputs import Tables, read_study
from tests.helpers import TRANSITIONS, frame, write

RNG = np.random.default_rng(0)
STEPS = 20
LOG = pd.DataFrame(
    {
        "episode": np.repeat([1, 2, 3], STEPS),
        "state": RNG.choice(["a", "b", "c"], 3 * STEPS),
        "action": RNG.choice(["go", "stay"], 3 * STEPS),
    }
)
# Any state can follow any other, so no step gives a wrong order away.
DENSE = LOG[["state", "action"]].drop_duplicates().merge(pd.Series(list("abc"), name="next_state"), "cross")
DENSE["probability"] = 1 / 3
DAYS = pd.Series(pd.date_range("2024-01-20", periods=len(LOG)))
UNEVEN = np.cumsum(RNG.uniform(1, 100, len(LOG)))
CLOCKS = {
    "trial_index": LOG.index % STEPS,
    "frame": UNEVEN.astype(int),
    "elapsed": [f"{x:.2f}".replace(".", ",") for x in UNEVEN],
    "created_at": DAYS[0] + pd.to_timedelta(UNEVEN, unit="h"),
    "time:timestamp": DAYS.dt.strftime("%Y-%m-%dT%H:%M:%S+01:00"),
    "day first": DAYS.dt.strftime("%d/%m/%Y"),
    "month first": DAYS.dt.strftime("%m/%d/%y %I:%M %p"),
    "Datum": DAYS.dt.strftime("%d.%m.%Y"),
    "worded": DAYS.dt.strftime("%d %b %Y"),
    "clock": (DAYS[0] + pd.to_timedelta(UNEVEN, unit="s")).strftime("%H:%M:%S"),
}


def study(demos=None, transitions=None, **more):
    given = dict.fromkeys(Tables._fields[:5]) | {"terminal": (), "independent": False, "columns": None}
    given |= {"transitions": transitions, "demos": demos, "ignore": ()}
    return read_study(Tables(**given | more), lambda message: None)


def paths(decisions):
    return sorted(list(decisions.pair[decisions.episode == i]) for i in np.unique(decisions.episode))


def shuffled(table):
    return table.sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def clean():
    return study(LOG)


@pytest.mark.parametrize("name", CLOCKS)
def test_a_clock_is_known_by_its_values(name, clean, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 150)  # a later chunk settles which is the day
    log = LOG.assign(**{name: CLOCKS[name]})
    assert paths(study(log, DENSE).decisions) == paths(clean.decisions)
    for transitions, rows in ((None, shuffled(log)), (DENSE, log[::-1])):
        with pytest.raises(InputError, match=f"{name} goes back .* --column order=.*--ignore"):
            study(rows, transitions)
    found = study(write(shuffled(log).to_csv(index=False)), columns={"order": name})
    assert paths(found.decisions) == paths(clean.decisions)
    assert (found.mdp.dynamics.continuing != clean.mdp.dynamics.continuing).nnz == 0


def test_columns_that_agree_with_the_rows_need_no_naming(clean):
    months = pd.Series(pd.date_range("2020-08-01", periods=len(LOG), freq="MS"))
    log = LOG.assign(
        **CLOCKS, year=months.dt.year, month=months.dt.month, either=months.dt.strftime("%d/%m/%Y")
    )
    log = log.assign(won=RNG.integers(2, size=len(LOG)), remark=RNG.choice(["", "late", "tired"], len(LOG)))
    assert paths(study(log.assign(image=[f"img_{i}.png" for i in LOG.index])).decisions) == paths(
        clean.decisions
    )


def test_a_time_of_day_starts_again_with_the_date():
    moments = CLOCKS["created_at"][0] + pd.to_timedelta(UNEVEN / 10, unit="h")
    assert study(LOG.assign(day=moments.date, hour=moments.strftime("%H:%M"))).observed.sum() == len(LOG) - 3


def test_a_column_that_the_rows_were_sorted_by_excuses_no_other():
    log = LOG.assign(t=LOG.index, level=RNG.integers(2, 5, len(LOG)))
    with pytest.raises(InputError, match=" t goes back"):
        study(log.sort_values(["level", "t"]))


def test_row_numbers_excuse_no_other_column():
    with pytest.raises(InputError, match="row 2: date goes back"):
        study(LOG.assign(date=DAYS)[::-1].assign(id=range(len(LOG))))


@pytest.mark.parametrize(
    "bearing", [{"transitions": None}, {"memory": "state"}, {"horizon": 30}, {"named": True}]
)
def test_where_order_bears_on_the_estimate_any_column_that_could_be_one_is_named_or_ignored(bearing):
    log, keys = LOG.assign(rt=RNG.random(len(LOG))), {"transitions": DENSE} | bearing
    with pytest.raises(InputError, match=r"rt goes back .* pass --ignore rt\.$"):
        study(log, **keys)
    assert len(study(log, ignore=["rt"], **keys).decisions.pair) == len(LOG)
    assert len(study(log.assign(t=LOG.index), columns={"order": "t"}, **keys).decisions.pair) == len(LOG)


def test_the_transitions_can_clear_a_column_or_convict_it():
    noise = LOG.assign(rt=RNG.random(len(LOG)))
    assert len(study(noise, DENSE).decisions.pair) == len(LOG)
    trip = frame(
        "state,action,left\nhome,stay,5\nhome,stay,4\nhome,go,3\nroad,stay,2\nroad,go,1\nshop,go,0\n"
    )
    assert len(study(trip, frame(TRANSITIONS), memory="state").decisions.pair) == 6
    sticky = DENSE.assign(probability=np.where(DENSE["state"] == DENSE["next_state"], 0.9, 0.05))
    with pytest.raises(InputError, match="elapsed goes back"):
        study(shuffled(LOG.assign(state=np.repeat(list("abcabc"), 10), elapsed=UNEVEN)), sticky)


def test_a_feature_is_not_ignored_with_a_column_of_its_name():
    log, features = LOG.assign(wear=RNG.random(len(LOG))), frame("state,wear\na,0\nb,1\nc,2\n")
    with pytest.raises(InputError, match="pass --ignore demos:wear"):
        study(log, features=features)
    assert study(log, features=features, ignore=["demos:wear"]).features.names == ["wear"]


def test_a_holdout_and_paths_are_sorted_or_refused(clean):
    log, named = LOG.assign(t=LOG.index), {"columns": {"order": "t"}}
    compared = {"comparisons": frame("better,worse\n1,2\n"), "transitions": DENSE}
    with pytest.raises(InputError, match=r"holdout, row \d+: t goes back"):
        study(LOG, DENSE, holdout=shuffled(log))
    with pytest.raises(InputError, match=r"paths, row \d+: t goes back"):
        study(paths=shuffled(log), **compared)
    assert paths(study(LOG, DENSE, holdout=shuffled(log), **named).holdout) == paths(clean.decisions)
    assert list(study(paths=shuffled(log), **compared, **named).comparisons.paths.pair) == list(
        clean.decisions.pair
    )


def test_episodes_and_occasions_follow_the_order_too(clean):
    assert list(study(shuffled(LOG.assign(t=DAYS)), columns={"order": "t"}).decisions.pair) == list(
        clean.decisions.pair
    )
    menus = frame(
        "state,action,chosen,time,day\nx,a,1,1,3\nx,b,0,2,3\nz,a,0,1,1\nz,b,1,2,1\ny,a,1,3,2\ny,b,0,2,2\n"
    )
    with pytest.raises(InputError, match="--column order=day"):
        study(choices=menus)
    for keys, states in (({"columns": {"order": "day"}}, "zyx"), ({"ignore": ["day"]}, "xzy")):
        found = study(choices=menus, **keys)
        assert "".join(found.mdp.pair_table(found.decisions.pair)["state"]) == states
        assert found.features.names == ["time"]
    assert study(choices=menus.drop(columns="day").rename(columns={"time": "order"})).features.names == [
        "order"
    ]


def test_options_are_sorted_with_their_occasion(clean):
    menus = LOG.assign(t=LOG.index).merge(pd.Series(["go", "stay"], name="option"), "cross")
    menus = menus.assign(chosen=menus["action"] == menus["option"], action=menus["option"]).drop(
        columns="option"
    )
    assert paths(study(shuffled(menus), DENSE, columns={"order": "t"}).decisions) == paths(clean.decisions)


@pytest.mark.parametrize(
    ("times", "named", "message"),
    [
        ("01/02/2024 02/01/2024 03/01/2024", True, "day first or the month first"),
        ("01/02/2024 02/01/2024 03/01/2024", False, "line 3: the dates of t can be read with the day first"),
        ("13/01/2024 01/14/2024 15/01/2024", True, "line 3: t is '01/14/2024'"),
        ("1 2 soon", True, "line 4: t is 'soon'"),
        ("1 NA 3", True, "line 3: the order is empty"),
        ("2 1 1", True, "line 4: t is the same as at line 3"),
        ("2 1 3 9", True, "line 5: t skips"),
        ("t1 t10 t2", False, "line 4: t goes back"),
        ("Feb Mar Jan", False, "line 4: t goes back"),
        ("3 NA 2 1", False, "line 4: t goes back"),
    ],
)
def test_an_unclear_order_is_refused(times, named, message):
    log = "episode,state,action,t\n" + "".join(f"1,a,go,{time}\n" for time in times.split())
    with pytest.raises(InputError, match=message):
        study(write(log), columns={"order": "t"} if named else None)


def test_paths_are_not_joined_by_mistake():
    who = np.repeat(["ann", "bo"], len(LOG))
    with pytest.raises(InputError, match=r"row 61: .* --column subject=who"):
        study(pd.concat([LOG, LOG]).assign(who=who))
    with pytest.raises(InputError, match="--column episode=who"):
        study(LOG.drop(columns="episode").assign(who=["ann", "bo"] * (len(LOG) // 2)))


def test_a_subject_is_a_path_whose_steps_may_be_numbered():
    panel = LOG.rename(columns={"episode": "subject"}).assign(month=CLOCKS["trial_index"])
    assert study(panel).observed.sum() == len(LOG) - 3


def test_a_terminal_state_that_no_row_reaches_is_refused():
    walks = frame("state,action,next_state\n1,R,2\n2,R,goal\n1,L,pit\n").iloc[[0, 1, 2] * 12]
    walks["episode"] = np.cumsum(walks["state"].to_numpy() == "1")
    keys = {"features": frame("state,x\npit,-1\n1,0\n2,0\ngoal,1\n"), "terminal": ["goal", "pit"]}
    cut = walks.drop(columns="next_state")
    for demos, names in (
        (cut, "'goal', 'pit'"),
        (cut.assign(terminated=(walks["next_state"] != "2").to_numpy()), "'goal', 'pit'"),
        (walks.replace({"next_state": {"pit": ""}}), "'pit'"),
    ):
        ends = frame("state,x\n(end),0\n") if "terminated" in demos else None
        with pytest.raises(InputError, match=f"No row of demos shows an arrival in {names}, where"):
            study(demos, **keys | {"features": pd.concat([keys["features"], ends])})
    assert study(walks, **keys).observed.sum() == 36
    assert study(walks.query("action == 'R'"), **keys).observed.sum() == 24  # nobody fell

"""From the command line and experiment files to cases, and every refusal before any work."""

import json
from pathlib import Path

import pytest

from irlx.cli.completion import complete_setting
from irlx.cli.compose import BUILT_IN, REGISTRIES, Composer
from irlx.cli.expand import expand
from irlx.experiments.case import flatten
from irlx.model.config import dump
from irlx.model.demonstrator import Demonstrator


def values(arguments, *keys, config_dir=None):
    cases = [flatten(json.loads(config)) for config in expand(arguments.split(), config_dir).configs]
    return [tuple(case.get(key) for key in keys) if keys[1:] else case[keys[0]] for case in cases]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("gama=0.9", "Did you mean 'gamma'"),
        ("+gama=0.9", "Did you mean 'gamma'"),
        ("eta=2", "Did you mean 'demo.eta'"),
        ("demo.lenght=5", "Did you mean 'demo.length'"),
        ("method=mhh", "Did you mean 'mh'"),
        ("method=lp,cloning method.samples=5", "no chosen method has it"),
        ("experiment=mdp_etta", "Did you mean 'mdp_eta'"),
        ("gamma=0.5,1", "gamma=1"),
        ("gamma=-0.1", "[0, 1)"),
        ("gamma=nan", "gamma=nan"),
        ("demo.eta=1,nan", "demo.eta=nan"),
        ("demo.length=-5", "demo.length=-5"),
        ("demo.length=2.5", "demo.length=2.5"),
        ("demo.eta=range(4,1)", "empty"),
        ("demo.eta=[]", "empty"),
        ("demo.eta=1,,2", "Cannot read demo.eta"),
        ("demo.eta", "KEY=VALUE"),
        ("seeds=0", "seeds=0"),
        ("seeds=1,2", "first_seed"),
        ("reward=features", "reward=features"),
        ("method=mh method.samples=2000", "leaves no draws"),
        ("env.n_states=5000", "2048"),
        ("seeds=100000000", "limit is 5,000,000"),
        ("demo.eta=range(1,1000) demo.length=range(1,1000)", "limit is 20,000"),
        ("demo.eta=range(1,1e18)", "limit"),
        ("demo.eta=range(1,nan)", "Cannot read"),
        ("method=forest agent=epsilon_greedy", "Methods that can: "),
        ("experiment=mdp_length demo.per_state=3", "replaces it"),
        ("present_bias=2", "present_bias=2"),
        ("population=polled", "population=polled"),
        ("demo.subjects=0", "demo.subjects=0"),
        ("demo.spread=-1", "demo.spread=-1"),
        ("demo.subjects=3 method=hmc,cloning", "For cloning, set population=pooled or separate"),
        ("demo.subjects=3 method=mh population=correlated", "method=mh cannot serve population=correlated"),
        ("demo.subjects=3 method=hmc population=correlated", "limited to 30 weights"),
        ("demo.subjects=3 method=hmc demo.length=0", "demo.length is 0"),
        ("demo.subjects=3 demo.length=20000000", "60,000,000 decisions"),
        ("demo.subjects=4 demo.per_state=1000000", "64,000,000 decisions"),
        ("demo.subjects=1000 env.n_states=1000", "4,000,000 pairs"),
        ("--config-dir nowhere", "nowhere is not a folder"),
        ("--jobs 2 --scheduler tcp://127.0.0.1:1", "cannot go with"),
    ],
)
def test_bad_input_is_refused_before_any_work(irlx, workers, arguments, cause):
    outcome = irlx(f"run {arguments}")
    assert outcome.status == 2
    assert cause in outcome.err
    assert not list(Path().iterdir())


def test_sweeps_lose_duplicates_and_float_drift():
    assert values("method=lp gamma=range(0,0.35,0.1)", "gamma") == [0, 0.1, 0.2, 0.3]
    assert values("method=lp demo.eta=range(0.7,1.0,0.1)", "demo.eta") == [0.7, 0.8, 0.9]
    assert values("method=lp demo.eta=range(1.0,0.7,-0.1)", "demo.eta") == [1, 0.9, 0.8]
    assert values("method=lp prior=normal prior.loc=range(-0.3,0.2,0.1)", "prior.loc") == [
        -0.3,
        -0.2,
        -0.1,
        0,
        0.1,
    ]
    assert values("method=lp,lp demo.eta=1,1.0,2", "demo.eta") == [1, 2]


def test_a_field_goes_to_the_options_that_have_it():
    found = values("method=mh,lp method.samples=3000,4000", "method", "method.samples")
    assert found == [("mh", 3000), ("mh", 4000), ("lp", None)]
    found = values("method=mh prior=beta,normal prior.a=2", "prior", "prior.a")
    assert found == [("beta", 2), ("normal", None)]


def test_the_command_line_wins_over_the_experiment():
    found = values("experiment=maze_eta method=lp demo.eta=3 reward=state", "env", "env.n_states", "demo.eta")
    assert found == [("random_maze", 25, 3)]
    assert values("experiment=printed method=lp demo.eta=1 reward=state", "method") == ["lp"]
    assumed = values("experiment=misspecification method=hmc", "agent")
    assert set(assumed) == {"softmax", "soft_bellman"}


@pytest.mark.parametrize("name", sorted(path.stem for path in BUILT_IN.glob("experiment/*.yaml")))
def test_each_experiment_has_100_seeds_both_families_and_the_demonstrator(name):
    sweep = expand([f"experiment={name}"])
    assert sweep.seeds == range(100)
    own = {
        "multitask": {"state"},
        "elicitation": set(),
        "objectworld": set(),  # its demonstrator loses nothing
        "preferences": set(),
        "learning": {"state"},
    }
    families = own.get(name, {"state", "state_action"})
    assert {case.scenario.reward for case in sweep.cases if case.method is None} == families


def test_group_files_hold_the_classes_defaults():
    composer = Composer("run")
    assert composer.defaults["demo"] == dict(Demonstrator())
    for group in REGISTRIES.keys() - {"method"}:
        for name in composer.files(group):
            assert composer.option(group, name).items() <= dump(REGISTRIES[group].build(name)).items()


def write(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)


def test_a_users_files_extend_and_replace_ours(tmp_path):
    write(
        tmp_path, "experiment/mine.yaml", "defaults: [maze_eta]\nmethod: long\ndemo.eta: 1,2\nreward: state"
    )
    write(tmp_path, "experiment/mdp_eta.yaml", "# @package _global_\nmethod: lp\ndemo: {length: [7, 1e2]}")
    write(tmp_path, "method/long.yaml", "name: mh\nsamples: 50000")
    found = values("experiment=mine", "env", "demo.eta", "method.samples", config_dir=tmp_path)
    assert found == [("random_maze", 1, 50000), ("random_maze", 2, 50000)]
    assert values("experiment=mdp_eta", "demo.length", config_dir=tmp_path) == [7, 100]
    write(tmp_path, "env/random_mdp.yaml", "n_states: 5")
    write(tmp_path, "demo/default.yaml", "eta: 3")
    assert values("method=lp", "env.n_states", "demo.eta", config_dir=tmp_path) == [(5, 3)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("demo.eta: [1, 2", "Cannot read"),
        ("demo.eta: 1\ndemo.eta: 2", "duplicate key"),
        ("- 1\n- 2", "mine"),
        ("demo.eta: []", "empty"),
        ("demo.etta: 2", "Did you mean 'demo.eta'"),
        ("gamma: ${oc.env:HOME}", "gamma="),
        ("blocks: [{seeds: 1}, {seeds: 2}]", "one value"),
        ("blocks: [3]", "key: value"),
        ("method: [{name: mh}]", "Unknown method"),
    ],
)
def test_a_bad_experiment_file_is_refused(irlx, tmp_path, text, cause):
    write(tmp_path, "experiment/mine.yaml", text)
    outcome = irlx("run experiment=mine --config-dir . --dry-run")
    assert outcome.status == 2
    assert cause in outcome.err


def test_a_dry_run_counts_rows_and_writes_nothing(irlx):
    outcome = irlx("run experiment=mdp_eta --dry-run")
    assert "9,600 to compute in results/mdp_eta" in outcome.out
    assert not list(Path().iterdir())


def test_completion_offers_keys_and_options(irlx, monkeypatch):
    assert complete_setting("demo.e") == ["demo.episodes=", "demo.epsilon=", "demo.eta="]
    assert complete_setting("method=lp,gm") == ["method=lp,gmh"]
    monkeypatch.setenv("_IRLX_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "irlx run experiment = maze")
    monkeypatch.setenv("COMP_CWORD", "4")
    assert irlx("").out.split() == ["maze_eta", "maze_states"]

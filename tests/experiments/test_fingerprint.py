"""A results folder must never mistake edited code for the old."""

import ast
from dataclasses import replace

import pytest

from irlx.cli.expand import expand
from irlx.envs.checksum import checksum_of
from irlx.envs.scenario import Scenario
from irlx.experiments import fingerprint
from irlx.experiments.fingerprint import code_of, digest
from irlx.model.agents import AGENTS, Softmax
from irlx.model.priors import Normal
from tests.experiments.running import forget_code
from tests.helpers import ROOT

SAMPLE = """
class A:
    def f(self, x: int = 0, *, y=None) -> str:
        match x:
            case [1, *rest] if not rest:
                return f"{x:>{y}} é{x!r}" "" f"{y:.{x}f}"
        return lambda: (x[1:], b"", ..., 0.0, False, {**y})
"""


def test_the_digest_ignores_layout_and_is_the_same_on_every_python():
    assert digest('"""Doc."""\ndef f(x):\n    "Doc."\n    return (x+1)  # note') == digest(
        "def f(x): return x + 1"
    )
    assert len({digest(f"x = {value}") for value in ("0", "0.0", "False", "None", "''", "[]", "()")}) == 7
    assert digest(SAMPLE)[:16] == "8fbf9a3a5750035c"


def test_the_field_that_python_3_15_adds_to_imports_does_not_count(monkeypatch):
    source = "import a.b as c\nfrom . import d"
    assert digest(source)[:16] == "aafc8ceb2bceb27f"
    for kind in (ast.Import, ast.ImportFrom):
        monkeypatch.setattr(kind, "_fields", (*kind._fields, "is_lazy"))
        monkeypatch.setattr(kind, "is_lazy", 0, raising=False)
    assert digest(source)[:16] == "aafc8ceb2bceb27f"


@pytest.mark.parametrize(
    ("module", "edit", "changed"),
    [
        ("methods/lp.py", ("RESIDUE = ", "RESIDUE = 2 * "), {"lp"}),
        ("methods/cloning.py", ("return Estimate(", "return None or Estimate("), {"lp", "cloning"}),
        ("methods/__init__.py", ("lp=", 'new="irlx.methods.new:New", lp='), set()),
        (
            "mdp/kernels/planning.py",
            ("\nfrom ", "\nEDITED = 1\nfrom "),
            {"demonstrator", "lp", "cloning", "mh", "gmh"},
        ),
        ("methods/gmh/beta_proposals.py", ("REJECTED = ", "REJECTED = 2 * "), {"gmh"}),
        ("envs/random_maze.py", ("WALL_CHANCE = ", "WALL_CHANCE = 2 * "), set()),
        ("experiments/report.py", ("UNCONVERGED = ", "UNCONVERGED = 2 * "), set()),
    ],
)
def test_an_edit_changes_only_the_rows_that_it_can_affect(monkeypatch, module, edit, changed):
    cases = expand(["method=demonstrator,lp,cloning,mh,gmh"]).cases
    before = {case.method_name: code_of(case.config) for case in cases}
    source = (ROOT / "irlx" / module).read_bytes()
    edited = source.decode().replace(*edit, 1).encode()
    assert edited != source
    with monkeypatch.context() as patch:
        patch.setattr(fingerprint, "digest", lambda text: digest(edited if text == source else text))
        forget_code()
        after = {case.method_name: code_of(case.config) for case in cases}
    forget_code()
    assert {name for name in before if before[name] != after[name]} == changed


def test_the_problems_checksum_follows_the_data_of_an_outside_prior_and_agent(monkeypatch):
    data = {"prior": 1.0, "agent": 1.0}

    class Rewards(Normal):
        name = "mine"

        def sample(self, rng, size):
            return data["prior"] * super().sample(rng, size)

    class Agent(Softmax):
        def log_policy(self, planner, reward, noise, present_bias):
            return super().log_policy(planner, reward, data["agent"] * noise, present_bias)

    monkeypatch.setattr(
        AGENTS, "load", lambda name, load=AGENTS.load: Agent if name == "mine" else load(name)
    )
    usual = Scenario.from_config({"env": "random_mdp", "reward": "state", "gamma": 0.9})
    assert checksum_of(usual, 0) is None
    demo = usual.demo.model_copy(update={"agent": "mine"})
    for part, scenario in (
        ("prior", replace(usual, true_reward=Rewards())),
        ("agent", replace(usual, demo=demo)),
    ):
        before = checksum_of(scenario, 0)
        assert before == checksum_of(scenario, 0, scenario.realise(0))
        data[part] = 2.0
        assert before != checksum_of(scenario, 0)

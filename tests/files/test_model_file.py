"""Model files as people type them."""

import pytest

from irlx.errors import InputError
from irlx.files.model_file import read_model, ready_models
from irlx.fitting.written.keys import KEYS
from irlx.model.written.declared import By
from tests.helpers import write

CLEAN = """utility: gain**rho - lambda * loss
parameters:
  rho:
    prior: lognormal(0, 1)
    by: condition + (1 | subject)
  lambda: 0.001
"""


def model_of(text):
    return read_model(write(text, "m.yaml"), {}, {}, KEYS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# A title\n\n"
        + CLEAN.replace("utility", "Utility").replace("0.001", "1e-3").replace("lognormal", "LogNormal"),
        "utility: >\n  gain**rho\n  - lambda * loss\nparameters:\n"
        "  rho: {prior: lognormal(0, 1), by: condition+(1|subject)}\n  lambda: 0.001",
        CLEAN.replace("condition + (1 | subject)", "[condition, (1 | subject)]"),
    ],
)
def test_other_ways_to_write_it_give_the_same_model(text):
    assert model_of(text) == model_of(CLEAN)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (CLEAN + "  rho: 1\n", "a key comes twice.*line 7"),
        (CLEAN.replace("utility", "utilty"), "unknown key 'utilty'. Did you mean 'utility'"),
        (CLEAN.replace("prior:", "priors:"), "parameters.rho: unknown key 'priors'"),
        (CLEAN.replace("lognormal", "gamma"), "parameters.rho: there is no prior 'gamma'"),
        (CLEAN.replace("(0, 1)", "(0)"), r"write lognormal\(m, s\)"),
        (CLEAN.replace("0.001", "big"), "parameters.lambda: 'big' is no prior"),
        (CLEAN.replace("subject", "id"), "only `subject` can follow"),
        (CLEAN.replace("(1 | subject)", "subject"), r"write \(1 \| subject\)"),
        (CLEAN.replace("condition", "log(dose)"), "cannot read 'log"),
        (CLEAN.replace("    by", "    range: [0, 2]\n    by"), "goes with a logitnormal"),
        (CLEAN.replace("  rho", "\trho"), "not valid YAML"),
        ("utility: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [1]\nb: *a", "reference"),
        ("extends: prospekt", "Did you mean 'prospect'"),
        ("", "must hold keys"),
        ("#" * 200_000, "limit"),
        ("[" * 500, "levels inside"),
    ],
    ids=range(17),
)
def test_a_mistake_is_named(text, says):
    with pytest.raises(InputError, match=f"^m.yaml.*{says}"):
        model_of(text)


def test_a_file_can_extend_a_ready_model_and_set_keys():
    model, keys = model_of(
        "extends: prospect\nparameters:\n  rho: {by: group}\n  eta: 2\nmethod.chains: 2\nmethod: hmc"
    )
    ready = read_model("prospect", {}, {}, KEYS)[0]
    assert model.utility == ready.utility and model.parameters["rho"] == ready.parameters["rho"]._replace(
        by=By((("group",),), ())
    )
    assert model.parameters["eta"].value == 2 and keys == {"method": {"name": "hmc", "chains": 2}}


def test_a_name_that_is_no_file_lists_the_ready_models():
    assert {"prospect", "hyperbolic", "exponential"} <= set(ready_models())
    with pytest.raises(InputError, match="Did you mean 'hyperbolic'"):
        read_model("hyperbolc", {}, {}, KEYS)


@pytest.mark.parametrize(
    ("text", "shared", "own"),
    [
        ("1", [], []),
        ("a * b", ["a", "b", "a b"], []),
        ("a:type + (a | subject)", ["a type"], ["", "a"]),
        ("(0 + a || subject)", [], ["a"]),
        ("1 | subject", [], [""]),
    ],
)
def test_by_reads_as_in_lme4(text, shared, own):
    assert [list(map(" ".join, terms)) for terms in By.parse(text, "by")] == [shared, own]

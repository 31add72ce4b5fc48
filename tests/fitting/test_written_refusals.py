"""`--model`: which models are refused, and how the message names the place."""

import numpy as np
import pytest

import irlx
from scripts.written import gamblers

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
RHO = {"rho": "lognormal(0, 1)"}
BAD = {
    "utility: 'rh' is neither a column nor a declared parameter. Did you mean 'rho'": {
        "utility": "gain**rh",
        "parameters": RHO,
    },
    "'gian' is neither.*Did you mean 'gain'": {"utility": "gian**rho", "parameters": RHO},
    "utility: there is no function 'pow'": {"utility": "pow(gain, rho)", "parameters": RHO},
    "parameters.k: it is never used": {"utility": "gain**rho", "parameters": RHO | {"k": "normal(0, 1)"}},
    r"utility is not finite for state '\d+' and action '\w+', where loss is 0": {
        "utility": "rho * log(loss)",
        "parameters": RHO,
    },
    r"utility is not finite .* loss is 0, with rho = 0\.\d+\. The prior allows": {
        "utility": "loss * loss ** (rho - 1)",
        "parameters": RHO,
    },
    r"utility is not finite .* with r = [1-9][.\d]*\. The prior allows": {
        "utility": "a * loss ** (1 - r) / (1 - r)",
        "parameters": {"r": "normal(0, 0.4)", "a": "normal(0, 1)"},
    },
    "bias is not finite .* with rho = ": {"utility": "gain", "bias": "log(rho - 0.1) * p", "parameters": RHO},
    "bias is not finite": {"utility": "rho * gain", "bias": "rho / loss", "parameters": RHO},
    "rho.by: 'one' never varies": {
        "utility": "gain**rho",
        "parameters": {"rho": {"prior": RHO["rho"], "by": "one"}},
    },
    "rho.by: 'site=here' never varies": {
        "utility": "gain**rho",
        "parameters": {"rho": {"prior": RHO["rho"], "by": "site"}},
    },
    "'mood' is no column of the decisions": {
        "utility": "gain**rho",
        "parameters": {"rho": {"prior": RHO["rho"], "by": "mood"}},
    },
    "by: p differs between the options": {
        "utility": "gain**rho",
        "parameters": {"rho": {"prior": RHO["rho"], "by": "p"}},
    },
    "needs types=2": {"utility": "gain**rho", "parameters": {"rho": {"prior": RHO["rho"], "by": "type"}}},
    "eta multiplies the utility already": {"utility": "eta * gain", "parameters": {"eta": "lognormal(0, 1)"}},
    "'gain' is both a parameter and a column": {
        "utility": "gain * p",
        "parameters": {"gain": "normal(0, 1)"},
    },
    "action is never 'bus'. It has gamble, safe": {"utility": "rho * (action == 'bus')", "parameters": RHO},
    "'condition' holds text": {"utility": "rho * gain * condition + (condition == 'hot')", "parameters": RHO},
    "report.x: 'gain' is no parameter": {"utility": "gain**rho", "parameters": RHO, "report": {"x": "gain"}},
    "give it a prior": {"utility": "gain**rho", "parameters": {"rho": None}},
    "parameters.lapse: it must lie from 0": {
        "utility": "rho * gain",
        "parameters": RHO | {"lapse": "normal(0, 1)"},
    },
    "scale or df above 0": {"utility": "rho * gain", "parameters": {"rho": "normal(0, 0)"}},
    "nothing to infer": {"utility": "gain**rho", "parameters": {"rho": 1}},
    "nothing follows a choice": {"utility": "rho * gain", "parameters": RHO | {"gamma": "logitnormal(0, 1)"}},
    "method=mh cannot serve --model": {"utility": "rho * gain", "parameters": RHO, "method": "mh"},
}


@pytest.mark.parametrize("says", BAD)
def test_bad_models_are_refused_by_their_place(says):
    choices = gamblers(np.random.default_rng(0), 2, 10).arguments["choices"].assign(one=1, site="here")
    with pytest.raises(irlx.InputError, match=says):
        irlx.fit(choices=choices, model=BAD[says])


def test_a_formula_that_only_overflows_far_out_in_its_prior_is_fitted():
    choices = gamblers(np.random.default_rng(0), 1, 100).arguments["choices"].drop(columns="subject")
    fits = [
        irlx.fit(
            choices=choices,
            model={"utility": "1 - exp(-r * (gain - loss))", "parameters": {"r": f"normal(0, {scale})"}},
            method="maxent",
        )
        for scale in (0.1, 300)
    ]
    assert fits[1].parameters["mean"][0] == pytest.approx(fits[0].parameters["mean"][0], abs=1e-3)

"""Whatever one kind of fit can be asked, each can: a recommendation, its figures, ArviZ's groups, and no data."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from scripts.features import FEATURES, Case
from scripts.tiny_study import TinyStudy
from tests.helpers import slow

QUICK = (
    "choices+normal population+covariates+holdout",
    "written model+normal population",
    "types per subject+horizon",
)
COMBINED = (
    "written model+types per subject+normal population",
    "written model+unknown gamma",
    "written model+logs",
    "types per step+choices",
    "types per episode+comparisons+covariates",
    "correlated population+rewards by state+covariates",
    "normal population+rewards by pair",
    "normal population+destinations",
    "tasks+memory+horizon",
    "maxent+logs",
    "written model+maxent",
    "learner+normal population",
    "learner+logs",
)
pytestmark = [
    pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning"),
    pytest.mark.parametrize("kind", [*QUICK, *map(slow, (*FEATURES, *COMBINED, "learner"))]),
]


@cache
def fitted(kind):
    names = kind.split("+")
    study = TinyStudy.of(Case.of([name for name in names if name != "learner"]), seed=0)
    keys = study.arguments(chains=2, samples=40, burn_in=15, max_samples=0)
    for name in keys.keys() & {"demos", "choices", "holdout", "subjects", "comparisons"}:
        if "subject" in keys[name]:
            keys[name] = keys[name].assign(subject="secret " + keys[name]["subject"])
    return irlx.fit(**keys | ({"agent": "learner"} if "learner" in names else {}))


def test_its_recommendation_scores_as_the_same_policy_from_a_file(kind, monkeypatch):
    monkeypatch.setattr("irlx.analysis.recommend.MOST_DRAWS", 50)
    fit = fitted(kind)
    irlx.save(found := fit.recommend(caution=0.6), "advice")
    again = fit.recommend(policy="advice/policy.csv", caution=0.6)
    np.testing.assert_allclose(again.values["policy"], found.values["recommended"], atol=1e-7)
    best = (again.values + again.regrets).to_numpy()
    np.testing.assert_allclose(best, best[:, :1] + 0 * best, atol=1e-6)
    table = found.policies.set_index("policy")
    assert table["tail_regret"]["recommended"] <= table["tail_regret"]["greedy"]
    assert table["p_best"].sum() == pytest.approx(1) and (table["regret"] >= 0).all()
    assert ("demonstrated" in table.index) == bool(fit.summary["decisions"])


def test_its_pointwise_log_likelihoods_sum_to_the_samplers(kind):
    if not (fit := fitted(kind)).draws:
        with pytest.raises(irlx.InputError, match="gives no draws"):
            fit.to_arviz()
        return
    tree = fit.to_arviz()
    terms = tree["log_likelihood"]["choices"]
    assert terms.dims[:2] == ("chain", "draw") and terms.ndim == 3
    assert set(tree["posterior"].dims) <= set(tree["posterior"].coords)
    if not ("types" in kind and "population" in kind):  # whose chains hold each subject's type
        np.testing.assert_allclose(
            terms.sum(terms.dims[2]), tree["sample_stats"]["total_log_likelihood"], rtol=1e-5
        )


def test_it_plots_what_it_saves_and_is_shared_without_its_data(kind):
    irlx.save(fit := fitted(kind), "fit")
    assert set(fit.plot()) == {path.stem for path in Path("fit/figures").iterdir()}
    irlx.save(fit, "fit", overwrite=True, data=False)
    shared = irlx.load("fit")
    assert not any(b"secret" in path.read_bytes() for path in Path("fit").rglob("*.*"))
    assert not {"study.npz", "subjects.csv", "types.csv", "trials.csv", "learning.csv"} & {
        path.name for path in Path("fit").iterdir()
    }
    assert not any(name.startswith("subject") for name in shared.draws) and "visits" not in shared.tables.get(
        "policy", ()
    )
    assert (shared.rewards is None) == ("choices" in kind) and "saved without its data" in shared.text
    for name in shared.tables.keys() - {"policy"}:
        pd.testing.assert_frame_equal(shared.tables[name], fit.tables[name], check_dtype=False)
    assert set(shared.plot()) == {path.stem for path in Path("fit/figures").iterdir()} >= {"intervals"}
    if fit.covariance is not None:
        pd.testing.assert_frame_equal(shared.covariance, fit.covariance, check_index_type=False)
    if fit.draws:
        assert shared.to_arviz(log_likelihood=False)["posterior"].data_vars
    with pytest.raises(irlx.InputError, match="saved without its data"):
        shared.predict()

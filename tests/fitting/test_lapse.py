"""`lapse`, against quadrature, and with the checks, subjects, types and `compare`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import beta, norm

import irlx
from tests.helpers import irlx_command, summary_of

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")


def offers(lapse, size=600, tastes=(2.0,), seed=0):
    """Take a sum of 0 to 4 either way, or leave it. Each taste has a subject."""
    rng = np.random.default_rng(seed)
    amount, subject = rng.integers(-8, 9, size) / 2, np.arange(size) * len(tastes) // size
    takes = rng.random(size) < (1 - lapse) * expit(np.array(tastes)[subject] * amount) + lapse / 2
    rows = {
        "subject": subject.repeat(2),
        "state": np.arange(size).repeat(2),
        "action": ["take", "leave"] * size,
    }
    table = pd.DataFrame(
        rows | {"chosen": np.c_[takes, ~takes].ravel(), "amount": np.c_[amount, 0 * amount].ravel()}
    )
    return table, np.where(takes, amount, -amount)


def test_the_posterior_is_that_of_quadrature_and_is_not_without_the_lapse():
    table, lead = offers(0.2, 150)
    weight, lapse = np.meshgrid(np.linspace(0, 10, 300), np.linspace(0.001, 0.6, 150))
    chances = (1 - lapse[..., None]) * expit(weight[..., None] * lead) + lapse[..., None] / 2
    mass = np.exp(np.log(chances).sum(axis=-1)) * norm.pdf(weight, 0, 2) * beta.pdf(lapse, 1, 9)
    fit, plain = (
        irlx.fit(choices=table, lapse=x, prior={"name": "normal", "scale": 2}) for x in ("infer", 0)
    )
    for name, grid in {"weights": weight, "lapse": lapse}.items():
        assert fit.draws[name].mean() == pytest.approx(
            np.average(grid, weights=mass), abs=0.15 * fit.draws[name].std()
        )
    assert abs(plain.draws["weights"].mean() - np.average(weight, weights=mass)) > fit.draws["weights"].std()


def test_it_mends_a_misfit_and_compare_prefers_it():
    table = offers(0.2, 1000, (3.0,))[0]
    fit, plain = (irlx.fit(choices=table, lapse=x) for x in ("infer", 0))
    assert "MISFIT" in str(plain) and "MISFIT" not in str(fit)
    found = irlx.compare({"plain": plain, "lapse": fit})
    assert found["fit"][0] == "lapse" and -found["difference"][1] > 2 * found["difference_se"][1]
    assert fit.predict().policy["mean"].min() == pytest.approx(fit.summary["lapse"] / 2, abs=0.005)


@pytest.mark.parametrize("keys", [pytest.param({}, marks=pytest.mark.full), {"types": 2}])
def test_subjects_and_types_share_it(keys):
    fit = irlx.fit(choices=offers(0.2, 600, (2, -2, 2.5, -2.5, 2, -2))[0], lapse="infer", **keys)
    found = fit.summary["inferred"]["lapse"]
    assert fit.converged and abs(found["mean"] - 0.2) < 3 * found["sd"] < 0.12


def test_a_weight_whose_errors_could_all_be_lapses_is_unbounded():
    table = offers(0.2, 200, (1000.0,))[0]
    assert irlx.fit(choices=table, lapse="infer").summary["unbounded"] == {"amount": "above"}
    assert irlx.fit(choices=table).summary["unbounded"] == {}


def test_it_is_a_key_and_is_never_ignored():
    offers(0.2, 50)[0].to_csv("offers.csv", index=False)
    irlx_command("fit --choices offers.csv lapse=0.1 --out fit")
    assert summary_of("fit")["lapse"] == irlx.load("fit").belief.model.responses[0].value == 0.1
    assert "lapse=0.1" in irlx_command("simulate --fit fit --out again").out
    for keys in (
        "lapse=1",
        "lapse=-0.1",
        "lapse=some",
        "lapse=0.1 method=maxent",
        "lapse=infer method=cloning",
    ):
        assert "lapse" in irlx_command(f"fit --choices offers.csv {keys} --out other", expect=2).err

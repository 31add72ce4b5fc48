"""Built components are used or refused, and redundant features are named before the wait."""

import pytest

import irlx
from irlx.fitting import prepare
from irlx.methods.hmc import HMC
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.priors import Normal
from tests.helpers import DEMOS, FEATURES, TRANSITIONS, frame


class Myopic(Softmax):
    """It inherits a registered name."""

    def log_policy(self, planner, reward, noise, present_bias):
        return planner.dynamics.log_softmax(noise * reward)


def test_built_components_are_used():
    given = {"method": HMC(chains=2), "agent": SoftBellman(), "prior": Normal(loc=3, scale=0.01)}
    fit = irlx.fit(frame(TRANSITIONS), frame(DEMOS), **given)
    assert fit.summary["settings"]["agent"] == {"name": "soft_bellman"} and len(fit.draws["rewards"]) == 2
    assert fit.rewards["mean"].to_numpy() == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"agent": Myopic()}, "Myopic is not a registered agent"),
        ({"eta_prior": Normal()}, "Normal is not a registered eta_prior"),
        ({"method": HMC}, "method must be a name"),
        ({"prior": 2}, "prior must be a name"),
    ],
)
def test_other_objects_are_refused(keys, message):
    with pytest.raises(irlx.InputError, match=message):
        irlx.fit(frame(TRANSITIONS), frame(DEMOS), **keys)


@pytest.mark.parametrize("gamma", [0.9, None])
def test_redundant_features_are_named_before_sampling(gamma, monkeypatch, caplog):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(prepare, "run_method", interrupt)
    features = frame(FEATURES).assign(toil=lambda table: 2 * table["effort"].astype(float))
    with pytest.raises(KeyboardInterrupt):
        irlx.fit(frame(TRANSITIONS), frame(DEMOS), features=features, gamma=gamma)
    assert "'effort'" in caplog.text and "'toil'" in caplog.text and "'fun'" not in caplog.text

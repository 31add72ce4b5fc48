"""The coordinates of a population's trajectories."""

import numpy as np
import pytest
from scipy.integrate import quad

from irlx.methods.hierarchy.softplus import Softplus

MAP = Softplus(np.array([1]), np.array([-2.0]))


def in_w(w):
    """Of a standard normal x."""
    x = MAP.x(w)
    return MAP.density(w, -x @ x / 2, -x)


@pytest.mark.parametrize("log_spread", [-20.0, -2.0, 1.0])
def test_it_inverts_and_has_the_gradient_of_its_density(log_spread):
    w = MAP.w(x := np.array([0.3, log_spread]))
    assert MAP.x(w) == pytest.approx(x)
    differences = [(in_w(w + step)[0] - in_w(w - step)[0]) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert in_w(w)[1] == pytest.approx(differences, rel=1e-5)


def test_it_keeps_the_share_below_a_point():
    def mass(low, high):
        return quad(lambda w: np.exp(in_w(np.array([0.0, w]))[0]), low, high, limit=200)[0]

    median = MAP.w(np.zeros(2))[1]
    assert mass(-30, median) == pytest.approx(mass(median, 3000), rel=1e-4)

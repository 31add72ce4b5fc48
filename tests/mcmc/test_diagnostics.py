"""Convergence verdicts, and the recorder that feeds them."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from irlx.mcmc.context import Context
from irlx.mcmc.diagnostics import diagnose
from irlx.mcmc.mixing import rhat_and_ess
from irlx.mcmc.posterior import Held, Layout
from irlx.mcmc.recorder import Recorder


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize(("chains", "length"), [(2, 8), (2, 11), (3, 15), (4, 250), (2, 501), (4, 2000)])
def test_rhat_and_ess_are_those_of_arviz(chains, length):
    """With slow, antithetic, tied and shifted draws."""
    white, memories = noise(chains, length, 8), (-0.9, -0.4, 0.5, 0.95, 0.999)
    linked = [lfilter([1], [1, -memory], white, axis=1) for memory in memories]
    held = np.repeat(white, 7, axis=1)[:, 3 : 3 + length]
    draws = np.dstack([white, *linked, held, np.round(2 * white), white + np.arange(chains)[:, None, None]])
    rhat, ess = rhat_and_ess(draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        expected = array_stats.rhat(draws, chain_axis=0, draw_axis=1)
    assert np.minimum(rhat, 1e6) == pytest.approx(np.minimum(expected, 1e6), rel=1e-9)
    assert ess == pytest.approx(array_stats.ess(draws, chain_axis=0, draw_axis=1), rel=1e-9)


@pytest.mark.parametrize("chains", [1, 4])
def test_mixed_chains_converge_and_constant_ones_do_not(chains):
    draws = noise(chains, 1000, 3)
    assert diagnose(draws).converged
    draws[..., 1] = 0.3
    assert not diagnose(draws).converged
    assert diagnose(draws).ess_min == 0


@pytest.mark.parametrize("place", [0.0, 0.7, 3.0])
def test_one_stuck_chain_among_four_is_not_converged(place):
    draws = noise(4, 1000, 3)
    draws[2] = place
    assert not diagnose(draws).converged


def test_drifting_and_very_short_chains_are_not_converged():
    assert not diagnose(noise(1, 1000, 1) + np.linspace(0, 3, 1000)[:, None]).converged
    assert not diagnose(noise(1, 1, 1)).converged


def test_the_quick_check_finds_one_slow_weight_among_many():
    tables = noise(4, 250, 258)
    tables[..., 200] = lfilter([1], [1, -0.95], tables[..., 200])
    recorder = Recorder(Layout({"eta": (), "weights": (256,)}), 4, np.random.default_rng(0), Context())
    for chain, table in enumerate(tables):
        recorder.add(chain, table)
    assert recorder.diagnose() == diagnose(tables[..., [200]])
    assert not recorder.diagnose().converged


def test_moments_cover_every_step_while_kept_draws_are_thinned_evenly():
    rng = np.random.default_rng(0)
    tables, holds = 1e6 + noise(2, 300, 5), rng.integers(1, 9, size=300)
    recorder = Recorder(Layout({"eta": (), "weights": (3,)}), 2, rng, Context(kept_draws=200))
    for chain, table in enumerate(tables):
        for part in np.array_split(np.arange(300), 7):
            recorder.add(chain, Held(table[part], holds[part]))
    posterior, steps = (
        recorder.posterior(1.0, 0, recorder.diagnose()),
        np.repeat(tables, holds, axis=1)[..., 1:4],
    )
    assert posterior.mean["weights"] == pytest.approx(steps.mean(axis=(0, 1)), abs=1e-7)
    assert posterior.sd["weights"] == pytest.approx(steps.std(axis=(0, 1)))
    assert np.array_equal(posterior.draws["weights"], steps[:, ::16])

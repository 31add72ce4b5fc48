"""G-MH's hidden rewards, whose distribution is the one to which the prior is conjugate.

They are Bernoulli under a beta prior. Under a normal prior they are normal with its scale, so that the prior is
worth one reward.
"""

import numpy as np

from irlx.arrays import Floats
from irlx.methods.gmh.beta_proposals import TABLE_UP_TO, new_proposer, propose_beta, tabulate
from irlx.model.priors import Beta, Normal

Conjugate = Beta | Normal


def hidden_rewards(prior: Conjugate, rng: np.random.Generator, mean: Floats) -> Floats:
    """One reward for each element of `mean`."""
    if isinstance(prior, Beta):
        return (rng.random(mean.shape) < mean).astype(float)
    return rng.normal(mean, prior.scale)


def given_hidden_rewards(
    prior: Conjugate, rng: np.random.Generator, mean: Floats, visits: Floats, size: int
) -> Floats:
    """(k, size). Each column draws `visits` (k,) rewards about `mean` (k,), then a new mean given them.

    Only the rewards' sums matter, so only they are drawn.
    """
    n = visits[:, None]
    if isinstance(prior, Beta) and visits.max() > TABLE_UP_TO:
        successes = rng.binomial(n.astype(np.int64), mean[:, None], (len(mean), size))
        return rng.beta(prior.a + successes, prior.b + (n - successes))
    if isinstance(prior, Beta):
        proposer, out = new_proposer(prior, rng, visits, size), np.empty((len(mean), size))
        tabulate(proposer, mean)
        propose_beta(proposer, out.reshape(-1))
        return out
    # The sum's variance N and the posterior's 1 / (N + 1) combine into one normal draw.
    deviation = prior.scale * np.sqrt(2 * n + 1) * rng.standard_normal((len(mean), size))
    return (prior.loc + n * mean[:, None] + deviation) / (n + 1)

"""The peer for `hmc` and `forest`: NumPyro's NUTS on the same posterior, through a JAX planner.

Policy iteration finds the optimal policy outside the gradient tape, from a few sweeps of value iteration. One
differentiable linear solve then gives V*, which is exact because the policy is locally constant. Chains run one
after another in a single compiled function, so compilation is paid once and left out.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model

from irlx.arrays import Floats
from irlx.model.problem import Problem

jax.config.update("jax_enable_x64", True)


def log_likelihood(problem: Problem) -> Callable[[Any, Any], Any]:
    """A function of the rewards (S, A) and eta."""
    n = problem.dynamics.n_states
    onward = jnp.asarray(problem.planner.gamma * problem.dynamics.continuing.toarray().reshape(n, -1, n))
    counts, states = jnp.asarray(problem.counts.reshape(n, -1)), jnp.arange(n)

    def q_of(policy: Any, reward: Any) -> Any:
        return reward + onward @ jnp.linalg.solve(jnp.eye(n) - onward[states, policy], reward[states, policy])

    def evaluate(reward: Any, eta: Any) -> Any:
        reward = jnp.asarray(reward)
        fixed = q = jax.lax.stop_gradient(reward)
        for _ in range(4):
            q = fixed + onward @ q.max(axis=1)

        def improve(state: Any) -> Any:
            policy = state[1].argmax(axis=1)
            q = q_of(policy, fixed)
            return policy, q, jnp.max(q.max(axis=1) - q[states, policy])

        # Stopping on the gain, not on an unchanged policy, keeps tied actions from cycling for ever.
        start = jnp.zeros(n, int), q, jnp.inf
        policy, _, _ = jax.lax.while_loop(lambda state: state[2] > 1e-10, improve, start)
        return jnp.sum(counts * jax.nn.log_softmax(eta * q_of(policy, reward)))

    return evaluate


def sampler(problem: Problem, warm_up: int, draws: int) -> Callable[[int], Floats]:
    """A compiled function from a seed to one chain's draws (draw, k + 1): the rewards, then eta."""
    evaluate, shape = log_likelihood(problem), (problem.dynamics.n_states, 4)

    def model() -> None:
        reward = numpyro.sample("reward", dist.Uniform().expand(shape))
        numpyro.factor("choices", evaluate(reward, numpyro.sample("eta", dist.Gamma(1.0, 1.0))))

    potential = initialize_model(jax.random.key(0), model).potential_fn
    start_chain, step = hmc(potential, algo="NUTS")

    def chain(key: Any) -> Any:
        first, second, third = jax.random.split(key, 3)
        start = {"reward": jax.random.logistic(first, shape), "eta": jax.random.normal(second)}
        state = start_chain(start, num_warmup=warm_up, rng_key=third)
        _, z = jax.lax.scan(lambda s, _: (step(s), s.z), state, length=warm_up + draws)
        return jnp.column_stack([jax.nn.sigmoid(z["reward"]).reshape(warm_up + draws, -1), jnp.exp(z["eta"])])

    compiled = jax.jit(chain).lower(jax.random.key(0)).compile()
    return lambda seed: np.asarray(compiled(jax.random.key(seed)))[warm_up:]

"""The inference methods, and the one way to run them."""

from dataclasses import replace

import numpy as np

from irlx.compiled.link import running_time
from irlx.errors import InputError
from irlx.mcmc.context import Context
from irlx.methods.base import Estimate, Method
from irlx.model.agents.learner import NEEDS_RECORDS
from irlx.model.outline import Outline
from irlx.model.problem import Problem
from irlx.settings import Registry

METHODS: Registry[Method] = Registry(
    "method",
    "irlx.methods",
    mh="irlx.methods.mh:MH",
    gmh="irlx.methods.gmh:GMH",
    hmc="irlx.methods.hmc:HMC",
    forest="irlx.methods.forest:Forest",
    maxent="irlx.methods.maxent:MaxEnt",
    optimality="irlx.methods.optimality:Optimality",
    birl="irlx.methods.birl:BIRL",
    mwal="irlx.methods.mwal:MWAL",
    lp="irlx.methods.lp:LinearProgram",
    cloning="irlx.methods.cloning:Cloning",
)


def refusal_of(method: Method, outline: Outline) -> str | None:
    if outline.model.learns and not method.any_formula:
        return "cannot serve agent=learner"
    if outline.model.written and not method.any_formula:
        return f"cannot serve {outline.model.written.discounting or '--model or --set'}"
    if outline.other_evidence and not method.any_evidence:
        return f"cannot serve {outline.other_evidence[0].name}"
    if outline.population and not method.any_population:
        return f"cannot serve population={outline.population.kind}: it pools all subjects"
    if outline.types and not method.any_types:
        return "cannot serve types"
    if outline.model.gamma and not method.any_gamma:
        return "cannot serve gamma=infer"
    if unmet := [demand for demand in outline.demands if demand not in method.meets]:
        return f"cannot serve {unmet[0]}"
    return method.refusal(outline)


def check_method(method: Method, outline: Outline) -> None:
    """Refuse a problem that `method` cannot serve, naming the methods that can."""
    if conflict := outline.conflict():
        raise InputError(conflict)
    if reason := refusal_of(method, outline):
        able = [name for name in METHODS.targets() if not refusal_of(METHODS.build(name), outline)]
        which = "Methods that can, with types" if outline.types else "Methods that can"
        raise InputError(f"method={method.name} {reason}. {which}: {', '.join(able) or 'none'}.")


def _check_decisions(problem: Problem) -> None:
    """Populations and types are fitted to the decisions, and would ignore any counts beyond them."""
    if problem.model.learns and not problem.model.written:
        raise InputError(NEEDS_RECORDS)
    if not (problem.population or problem.types):
        return
    if problem.decisions is None or not np.allclose(problem.decisions.counts(), problem.counts, rtol=1e-9):
        raise InputError(
            "With a population or types, a Problem needs the decisions behind all of its counts."
        )
    if problem.population and problem.population.size != len(problem.decisions.subjects):
        sizes = f"{problem.population.size:,} subjects, and the decisions {len(problem.decisions.subjects):,}"
        raise InputError(f"The population has {sizes}. They must be the same ones.")


def run_method(
    method: Method, problem: Problem, rng: np.random.Generator, context: Context | None = None
) -> Estimate:
    """Check, run and time a method. Only a first call in a process includes loading or compiling kernels."""
    check_method(method, problem.outline)
    _check_decisions(problem)
    problem = problem.fresh()
    began = running_time()
    estimate = method.estimate(problem, rng, context or Context())
    diagnosing = estimate.posterior.diagnostic_seconds if estimate.posterior else 0.0
    return replace(estimate, seconds=running_time() - began - diagnosing)


__all__ = ["METHODS", "Context", "Estimate", "Method", "check_method", "refusal_of", "run_method"]

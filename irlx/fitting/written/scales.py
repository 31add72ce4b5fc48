"""The default priors of a written model's linear weights: those that its features would have alone."""

from dataclasses import replace

import numpy as np

from irlx.arrays import Floats
from irlx.data.features import Features, needed_rows
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.fitting.written.learner import scales_of
from irlx.model.assumptions import Model
from irlx.model.default_prior import LOG_ODDS, default_scale, scale_in_advance, thinned_survey
from irlx.model.following_prior import following_gamma
from irlx.model.geometry.offsets import for_planning
from irlx.model.geometry.peaks import Report
from irlx.model.geometry.profile import Profile
from irlx.model.priors import Fixed
from irlx.model.priors.tilted import Tilted
from irlx.model.specification import FEATURE_MODEL, Specification
from irlx.model.variation import Variation
from irlx.model.written.columns import Columns
from irlx.model.written.model import Written


def with_default_scales(
    written: Written, study: Study, gamma: float, model: Model, variation: Variation, report: Report
) -> Written:
    """A weight that is in the bias alone is in log-odds already."""
    weights, in_utility = [one for one in written.parameters if one.role == "weight"], written.weighted
    scales, more = dict.fromkeys((one.name for one in weights if one.default), float(LOG_ODDS)), {}
    if written.learns:
        scales |= scales_of(written, study, [name for name in in_utility if name in scales])
    elif scales.keys() & set(in_utility):
        columns = Columns(study.mdp.root, study.features, written.keys, written.aliases)
        free = written.fixed("gamma") is None
        given = np.column_stack([columns.number(name) for name in in_utility])
        features = Features(
            in_utility, written.keys, given, needed_rows(study.mdp.root, written.keys)[1] @ given
        )
        eta = Fixed(value=float(written.value("eta", 0 * written.base)))
        linear = replace(FEATURE_MODEL, eta_prior=eta, agent=model.agent, gamma="infer" if free else None)
        problem = for_planning(
            Specification("features", gamma, linear, variation).problem_of(replace(study, features=features))
        )
        found: Floats
        if free:
            following = following_gamma(problem, Profile.of(problem, report)).model
            assert following.log_units is not None
            units = dict(zip(in_utility, following.log_units.T, strict=True))
            own = [units.get(one.name, 0 * following.log_units[:, 0]) * one.default for one in weights]
            more, found = {"log_units": np.array(own).tolist()}, np.ones(len(in_utility))
            term, *others = written.terms_of("gamma")
            usual = written.parameters[written.places["gamma"]].default
            shared = not (others or term.by_subject or term.by_type or term.covariates)
            if (
                usual
                and shared
                and isinstance(following.gamma_prior, Tilted)
                and scales.keys() >= set(in_utility)
            ):
                more["tilt"] = following.gamma_prior.control
        else:
            try:
                found = default_scale(problem, thinned_survey(problem.fresh(), report))
            except InputError:  # only the rest of the utility can make its loops cost enough
                found = scale_in_advance(problem)
        scales |= {name: float(x) for name, x in zip(in_utility, found, strict=True) if name in scales}
    # A `spread` that the file gave is kept.
    each = [
        one.model_copy(
            update={"scale": scales[one.name], "spread": scales[one.name] if one.spread == 1 else one.spread}
        )
        if one.role == "weight" and one.name in scales
        else one
        for one in written.parameters
    ]
    return written.changed(parameters=each, **more)

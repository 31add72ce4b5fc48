"""A whole model before it is built, which alone decides what can combine."""

from typing import NamedTuple

from irlx.mdp.dynamics import Size
from irlx.model.assumptions import Model
from irlx.model.evidence import Evidence, Picks
from irlx.model.population import Population
from irlx.model.rewards import Family
from irlx.model.types import Types


class Outline(NamedTuple):
    """What is known of a problem before it is built: enough for a method to accept or refuse it."""

    model: Model
    family: Family
    size: Size
    n_weights: int
    other_evidence: tuple[Evidence, ...] = ()
    population: Population | None = None
    demands: tuple[str, ...] = ()  # what its task has beyond one discounted MDP, from `model.demands`
    types: Types | None = None
    plans: bool = True  # False at gamma 0

    def conflict(self) -> str | None:
        """Why its parts make no model, whatever the method. None if they do."""
        names = [kind.name for kind in self.other_evidence]
        if self.model.learns and self.types and self.types.per != "subject":
            return (
                f"agent=learner cannot go with types_per={self.types.per}: what it had learnt would depend on every "
                "type that it had before. Give each subject one type, with a `subject` column."
            )
        if self.population or self.types:
            differ = "With types" if self.types else "With a population"
            for kind in self.other_evidence:
                if not isinstance(kind, Picks):
                    return f"{differ}, {kind.name} would need to say whose they are."
                if names.count(kind.name) > 1:
                    return f"{differ}, there can be only one set of {kind.name}: join them."
        if not (self.population and self.population.kind == "separate"):
            return None
        shared = [f"{block.name}=infer" for block in self.model.behaviour[1:] if block.free]
        for kind in self.other_evidence:
            shared += [f"the {block.name} of choices beside {kind.name}" for block in kind.blocks]
        shared += ["types"] * bool(self.types) + ["covariates"] * bool(self.population.design.size)
        if shared:
            return (
                f"population=separate cannot go with {shared[0]}: separate subjects share nothing, and all would "
                "share that. Set population=normal."
            )
        return None

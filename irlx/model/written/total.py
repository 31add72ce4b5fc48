"""The utility of a running total. Each step pays its rise, so the rewards sum to the utility of the final one."""

from dataclasses import dataclass
from typing import Any

from irlx.arrays import Floats, Ints
from irlx.data.features import Features
from irlx.data.mdp import MDP
from irlx.data.running import Rule
from irlx.model.written.columns import BEFORE, TOTAL, Columns
from irlx.model.written.formula import Formula, Step
from irlx.settings import Settings


@dataclass(frozen=True, eq=False)
class _Gain:
    formula: Formula
    known: dict[Step, Any]  # each leaf's value in every row

    def __call__(self, row: Ints, before: Floats) -> Floats:
        def leaf(step: Step, *_: Any) -> Any:
            return self.known[step][row] if step in self.known else before

        return self.formula.evaluate(leaf) + 0.0 * before


class Total(Settings):
    formula: str  # of a step's columns, and perhaps of the total before it
    start: float
    keys: tuple[str, ...]
    aliases: dict[str, str]

    def rule(self, root: MDP, features: Features | None) -> Rule:
        keys = ("task", *self.keys) if root.tasks and "task" not in self.keys else self.keys
        formula, columns = Formula.parse(self.formula, TOTAL), Columns(root, features, keys, self.aliases)
        leaves = (step for step in formula.steps if step.operation in ("name", "is", "same"))
        known = {step: columns.leaf(step) for step in leaves if step.value != TOTAL}
        return Rule(self.start, keys, _Gain(formula, known), self.model_dump(mode="json"))


def rise(utility: Formula) -> Formula:
    """The utility, less its terms in the total as they stood before the step. So its other terms are paid each step."""
    steps, earlier, terms = list(utility.steps), list[int](), list[int | None]()

    def add(step: Step) -> int:
        steps.append(step)
        return len(steps) - 1

    zero = add(Step("number", value=0.0))
    for i, (operation, operands, value) in enumerate(utility.steps):
        inner = [terms[j] for j in operands]
        if (operation, value) == ("name", TOTAL):
            earlier.append(add(Step("name", value=BEFORE)))
            terms.append(earlier[i])
        elif all(term is None for term in inner):
            earlier.append(i)
            terms.append(None)
        else:
            earlier.append(add(Step(operation, tuple(earlier[j] for j in operands), value)))
            if operation in ("add", "subtract"):
                parts = tuple(zero if term is None else term for term in inner)
            elif (operation == "multiply" and None in inner) or (operation == "divide" and inner[1] is None):
                parts = tuple(j if term is None else term for j, term in zip(operands, inner, strict=True))
            elif operation == "where" and inner[2] is None:
                parts = (*(zero if term is None else term for term in inner[:2]), operands[2])
            else:
                parts = steps[earlier[i]].operands
            terms.append(earlier[i] if parts == steps[earlier[i]].operands else add(Step(operation, parts)))
    last = len(utility.steps) - 1
    add(Step("subtract", (last, terms[last] or zero)))
    return Formula(tuple(steps))

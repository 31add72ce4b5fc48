"""A user's formula, parsed into steps of arithmetic. It is never run as Python."""

import ast
import keyword
import math
import re
import warnings
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from irlx.errors import InputError, suggestion
from irlx.text import short

LONGEST, DEEPEST = 2000, 100  # characters, and operations inside one another
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": lambda x, y, _: np.where(np.isnan(x + 0 * y), np.nan, np.power(x, y)),  # the third is log |x|
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "less": lambda x, y: np.where(np.isnan(x) | np.isnan(y), np.nan, x < y),
    "equal": lambda x, y: np.where(np.isnan(x) | np.isnan(y), np.nan, x == y),
    "where": lambda x, y, test: np.where(np.isnan(test), np.nan, np.where(test, x, y)),
}
# How many arguments each takes. 0 is any number.
FUNCTIONS = dict.fromkeys(("exp", "log", "log1p", "sqrt", "abs", "logistic"), 1)
FUNCTIONS |= {"where": 3, "min": 0, "max": 0, "linear": 0, "typical": 0}
OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
# Python's own words, such as `lambda`, are fair names here, so they are marked before parsing.
RESERVED, MARK = set(keyword.kwlist) - {"and", "or", "not"}, "_reserved_word"
WORDS = re.compile(r"\"[^\"]*\"|'[^']*'|\w+|#")


class Step(NamedTuple):
    """One of ARITHMETIC or `typical`, of earlier steps; or a `number`, a `name`, `linear`, `is` or `same`."""

    operation: str
    operands: tuple[int, ...] = ()
    value: Any = None  # the number; the source of `typical`; or the names, and for `is` a name and a label


class Formula(NamedTuple):
    """Its last step is its value."""

    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, text: str, place: str) -> Self:
        """`place` names it in an error."""
        if len(text) > LONGEST:
            raise InputError(f"{place} has {len(text):,} characters, and the limit is {LONGEST:,}.")
        parser = _Parser(" ".join(text.split()), place)
        last = parser.read(parser.tree(), 1)
        return cls(tuple(parser.steps)[: last + 1])

    def _values(self, *operations: str) -> list[Any]:
        return [step.value for step in self.steps if step.operation in operations]

    @property
    def weighted(self) -> list[str]:
        """The columns in `linear`."""
        return list(dict.fromkeys(name for names in self._values("linear") for name in names))

    @property
    def labelled(self) -> list[str]:
        """The names that may be of text."""
        return [name for name, _ in self._values("is")] + [x for both in self._values("same") for x in both]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._values("name"), *self.labelled, *self.weighted]))

    def evaluate(self, leaf: Callable[..., Any], apply: Callable[..., Any] | None = None) -> Any:
        """`leaf` takes a step that is no arithmetic, and its operands. Any `apply` takes the place of `calculate`."""
        found: list[Any] = []
        for step in self.steps:
            operands = [found[i] for i in step.operands]
            if step.operation in ARITHMETIC:
                found.append((apply or calculate)(step.operation, *operands))
            else:
                found.append(np.float64(step.value) if step.operation == "number" else leaf(step, *operands))
        return found[-1]


def calculate(operation: str, *operands: Any) -> Any:
    with np.errstate(all="ignore"):
        return ARITHMETIC[operation](*operands)


class _Parser:
    """Each method adds steps, unless they are there already, and returns the number of the last."""

    def __init__(self, text: str, place: str) -> None:
        self.text, self.place, self.steps = text, place, dict[Step, int]()

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def tree(self) -> ast.expr:
        def marked(word: re.Match[str]) -> str:
            return "?" if word[0] == "#" else word[0] + MARK * (word[0] in RESERVED)

        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(WORDS.sub(marked, self.text), mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            advice = "Check its brackets, write every * and ==, and write where(test, a, b) for a choice."
            raise self.error(f"{short(self.text, 80)!r} is no formula. {advice}") from None

    def add(self, operation: str, *operands: int, value: Any = None) -> int:
        return self.steps.setdefault(Step(operation, operands, value), len(self.steps))

    def number(self, value: float) -> int:
        return self.add("number", value=float(value))

    def minus(self, x: int) -> int:
        return self.add("subtract", self.number(0), x)

    def opposite(self, test: int) -> int:
        return self.add("equal", test, self.number(0))

    def larger(self, x: int, y: int) -> int:
        return self.add("where", y, x, self.add("less", x, y))

    def power(self, x: int, y: int) -> int:
        return self.add("power", x, y, self.add("log", self.larger(x, self.minus(x))))

    def read(self, node: ast.expr, depth: int) -> int:
        if depth > DEEPEST:
            raise self.error(f"it has over {DEEPEST} operations inside one another, which is the limit.")
        match node:
            case ast.Constant(int() | float() as value):
                if not abs(value) < 1e300 or math.isnan(value):
                    raise self.error("it has a number beyond 1e300.")
                return self.number(value)
            case ast.Name():
                return self.add("name", value=_name(node))
            case ast.UnaryOp(ast.UAdd() | ast.USub() | ast.Not() as sign, operand):
                x = self.read(operand, depth + 1)
                return (
                    x
                    if isinstance(sign, ast.UAdd)
                    else self.minus(x)
                    if isinstance(sign, ast.USub)
                    else self.opposite(x)
                )
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                x, y = self.read(left, depth + 1), self.read(right, depth + 1)
                return (
                    self.power(x, y)
                    if isinstance(operator, ast.Pow)
                    else self.add(OPERATORS[type(operator)], x, y)
                )
            case ast.BoolOp(operator, tests):
                each = [self.opposite(self.read(test, depth + 1)) for test in tests]
                joined = "add" if isinstance(operator, ast.And) else "multiply"
                return self.opposite(reduce(lambda x, y: self.add(joined, x, y), each))
            case ast.Compare(left, operators, others):
                each = list(map(self.compare, [left, *others], operators, others, [depth + 1] * len(others)))
                return reduce(lambda x, y: self.add("multiply", x, y), each)
            case ast.Call(ast.Name() as function, arguments, []):
                return self.call(_name(function), arguments, depth + 1)
        advice = "A formula has numbers, names, + - * / **, comparisons and a few functions."
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
            advice = "Write ** for a power."
        elif isinstance(node, ast.Attribute):
            advice = "Write _ for a dot or a space in a column's name."
        elif isinstance(node, ast.Constant):
            advice = 'Text can only be compared with a column, as in action == "bus".'
        raise self.error(
            f"it cannot hold {type(node).__name__ if _is_deep(node) else _shown(node)}. {advice}"
        )

    def compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr, depth: int) -> int:
        if isinstance(operator, ast.Eq | ast.NotEq):
            match left, right:
                case (ast.Name() as name, ast.Constant(str(label))) | (
                    ast.Constant(str(label)),
                    ast.Name() as name,
                ):
                    test = self.add("is", value=(_name(name), label))
                case ast.Name() as one, ast.Name() as other:
                    test = self.add("same", value=(_name(one), _name(other)))
                case _:
                    test = self.add("equal", self.read(left, depth), self.read(right, depth))
            return test if isinstance(operator, ast.Eq) else self.opposite(test)
        x, y = self.read(left, depth), self.read(right, depth)
        test = self.add("less", *((x, y) if isinstance(operator, ast.Lt | ast.GtE) else (y, x)))
        return test if isinstance(operator, ast.Lt | ast.Gt) else self.opposite(test)

    def call(self, name: str, arguments: list[ast.expr], depth: int) -> int:
        if name not in FUNCTIONS:
            raise self.error(f"there is no function {short(name)!r}. {suggestion(name, FUNCTIONS)}")
        least = FUNCTIONS[name] or 1 + (name in ("min", "max"))
        if not least <= len(arguments) <= (FUNCTIONS[name] or len(arguments)):
            wanted = f"{least} argument{'s' * (least > 1)}{' or more' * (not FUNCTIONS[name])}"
            raise self.error(f"{name} takes {wanted}, not {len(arguments)}.")
        if name == "linear":
            names = tuple(_name(one) for one in arguments if isinstance(one, ast.Name))
            if len(set(names)) < len(arguments):
                raise self.error("linear takes the names of columns, each once.")
            return self.add("linear", value=names)
        x, *rest = [self.read(one, depth) for one in arguments]
        match name:
            case "typical":
                return self.add(name, x, *rest, value=", ".join(map(_source, arguments)))
            case "where":
                return self.add(name, *rest, x)
            case "sqrt":
                return self.power(x, self.number(0.5))
            case "abs":
                return self.larger(x, self.minus(x))
            case "max":
                return reduce(self.larger, rest, x)
            case "min":
                return reduce(lambda x, y: self.add("where", y, x, self.add("less", y, x)), rest, x)
            case "logistic":
                one = self.number(1)
                return self.add("divide", one, self.add("add", one, self.add("exp", self.minus(x))))
        return self.add(name, x)


def _name(node: ast.Name) -> str:
    return node.id.removesuffix(MARK)


def _source(node: ast.expr) -> str:
    return ast.unparse(node).replace(MARK, "")


def _is_deep(node: ast.expr) -> bool:
    """Too large to quote, which would recurse through all of it."""
    return sum(1 for _ in ast.walk(node)) > DEEPEST


def _shown(node: ast.expr) -> str:
    return f"`{short(_source(node), 60)}`"

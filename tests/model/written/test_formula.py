"""Formulas: the parser's guards, and the tape against dual numbers that share nothing with it."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from irlx.errors import InputError
from irlx.model.written import tape as tapes
from irlx.model.written.formula import DEEPEST, LONGEST, Formula

PARAMETERS, COLUMN = {"a": 0.7, "b": -1.3, "lambda": 2.1}, np.array([0.0, 0.4, 1.0, 2.5, -1.5])
TEXTS = {name: f"({{}} {name} {{}})" for name in ("+", "-", "*", "/", "**", "<", ">=", "==", "and", "or")}
TEXTS |= {name: name + "({})" for name in ("exp", "log", "log1p", "sqrt", "abs", "logistic")}
TEXTS |= {
    "negative": "(-{})",
    "not": "(not {})",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "where": "where({}, {}, {})",
}
TREES = st.recursive(
    st.sampled_from([*PARAMETERS, *PARAMETERS, "x", "x", 0, 2, 0.5]),
    lambda inner: st.one_of(
        [st.tuples(st.just(name), *[inner] * text.count("{}")) for name, text in TEXTS.items()]
    ),
    max_leaves=8,
)


def text_of(tree):
    return TEXTS[tree[0]].format(*map(text_of, tree[1:])) if isinstance(tree, tuple) else str(tree)


def dual(tree, x):
    """The value and the gradient. It raises where either is undefined."""
    if not isinstance(tree, tuple):
        return float((PARAMETERS | {"x": x}).get(tree, tree)), np.array(
            [float(tree == name) for name in PARAMETERS]
        )
    name, (u, du) = tree[0], dual(tree[1], x)
    if name == "where":  # the other branch may be undefined
        return dual(tree[2] if u else tree[3], x)
    v, dv = dual(tree[-1], x)
    if name in ("sqrt", "**"):
        v, dv = (0.5, 0 * du) if name == "sqrt" else (v, dv)
        if u == 0 and v > 0 and not du.any():
            return 0.0, 0 * du
        return math.pow(u, v), math.pow(u, v) * (v / u * du + (math.log(u) * dv if dv.any() else 0))
    if name in ("abs", "min", "max") and (u == 0 if name == "abs" else u == v):
        raise ValueError("a kink")
    if name in ("<", ">=", "==") and 0 < abs(u - v) < 1e-9:
        raise ValueError("rounding decides")
    value, gradient = {
        "+": lambda: (u + v, du + dv),
        "-": lambda: (u - v, du - dv),
        "*": lambda: (u * v, u * dv + v * du),
        "/": lambda: (u / v, (du - u / v * dv) / v),
        "<": lambda: (u < v, 0 * du),
        ">=": lambda: (u >= v, 0 * du),
        "==": lambda: (u == v, 0 * du),
        "and": lambda: (bool(u and v), 0 * du),
        "or": lambda: (bool(u or v), 0 * du),
        "not": lambda: (not u, 0 * du),
        "negative": lambda: (-u, -du),
        "exp": lambda: (math.exp(u), math.exp(u) * du),
        "log": lambda: (math.log(u), du / u),
        "log1p": lambda: (math.log1p(u), du / (1 + u)),
        "abs": lambda: (abs(u), math.copysign(1, u) * du),
        "logistic": lambda: (1 / (1 + math.exp(-u)), du / (2 + 2 * math.cosh(u))),
        "min": lambda: (u, du) if u < v else (v, dv),
        "max": lambda: (u, du) if u > v else (v, dv),
    }[name]()
    if not abs(value) < 1e6 or 0 < abs(value) < 1e-6:
        raise ValueError("too far out to compare")
    return float(value), gradient


def by_tape(text, column, seeds):
    """The values, and the gradient of their sum times `seeds`."""
    recording = tapes.Recording(len(column))

    def named(name):
        return column if name == "x" else recording.parameter(list(PARAMETERS).index(name))

    def leaf(step):
        return (
            recording.apply("equal", *map(named, step.value))
            if step.operation == "same"
            else named(step.value)
        )

    tape = recording.tape(Formula.parse(text, "utility").evaluate(leaf, recording.apply)).fresh()
    parameters, values, gradient = np.array([*PARAMETERS.values()]), np.empty(len(column)), np.zeros(3)
    tapes.forward(tape, parameters, 0, values)
    tapes.backward(tape, parameters, 0, seeds, gradient)
    return values, gradient


@settings(max_examples=400, derandomize=True, deadline=None)
@given(TREES)
@example(("**", "x", "a"))
@example(("**", ("*", "lambda", "x"), "a"))
@example(("where", ("<", 0, "x"), ("*", "a", ("log", "x")), "b"))
@example(("**", ("*", "b", "x"), 2))
@example("a")
def test_values_and_gradients_match_dual_numbers(tree):
    rows = []
    for x in COLUMN.tolist():
        try:
            rows.append((x, *dual(tree, x)))
        except (ValueError, ZeroDivisionError, OverflowError):
            continue
    assume(rows)
    column, values, gradients = map(np.array, zip(*rows * 120, strict=True))  # more than one block
    seeds = np.linspace(0.5, 1.5, len(column))
    found, gradient = by_tape(text_of(tree), column, seeds)
    np.testing.assert_allclose(found, values, 1e-9, 1e-12)
    np.testing.assert_allclose(gradient, seeds @ gradients, 1e-7, 1e-7)


def test_zero_to_a_power_has_the_gradient_zero():
    values, gradient = by_tape("x ** a + (lambda * x) ** a", np.zeros(3), np.ones(3))
    assert not values.any() and not gradient.any()


@pytest.mark.parametrize(
    "text", ["log(b * x)", "(b * x) ** a", "max(log(b * x), 1)", "1 / (a * x - a)", "exp(2000 * a)"]
)
def test_what_is_undefined_does_not_come_out_finite(text):
    assert not np.isfinite(by_tape(text, np.ones(2), np.ones(2))[0]).any()


def test_a_new_formula_compiles_nothing():
    by_tape("a * x", COLUMN, np.ones(5))
    before = [len(kernel.overloads) for kernel in (tapes.forward, tapes.backward)]
    by_tape("logistic(b) * abs(x) ** lambda + min(a, x)", COLUMN, np.ones(5))
    assert [len(kernel.overloads) for kernel in (tapes.forward, tapes.backward)] == before == [1, 1]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("open('made', 'w')", "no function 'open'"),
        ("__import__('pathlib').Path('made').touch()", "cannot hold"),
        ("x.real", "Write _ for a dot"),
        ("[x for x in y]", "no formula"),
        ("x[0]", "cannot hold"),
        ("x ^ 2", r"Write \*\*"),
        ("2 x", "no formula"),
        ("a if x else b", r"where\(test"),
        ("x # + y", "no formula"),
        ("exp(x, y)", "takes 1 argument, not 2"),
        ("max(x)", "2 arguments or more"),
        ("exp(x=1)", "cannot hold"),
        ("lg(x)", "Did you mean 'log'"),
        ("linear(x + 1)", "names of columns"),
        ("'bus' + 1", "Text can only be compared"),
        ("1e999", "beyond 1e300"),
        ("", "no formula"),
        ("x" * (LONGEST + 1), "limit is 2,000"),
        ("-" * DEEPEST + "x", "inside one another"),
        ("(" * 900 + "x" + ")" * 900, "no formula"),
    ],
    ids=lambda x: x[:20],
)
def test_anything_else_is_refused_by_its_place(text, says):
    with pytest.raises(InputError, match=f"^my.yaml, utility.*{says}"):
        Formula.parse(text, "my.yaml, utility")
    assert not Path("made").exists()


def test_nesting_costs_no_more_than_its_length():
    assert len(Formula.parse("abs(" * 90 + "x" + ")" * 90, "utility").steps) < 300


PIECES = [
    *"()[]{},.:;+-*/<>=!~@%&|'\"\\\n\0",
    "**",
    "==",
    " x ",
    " 1",
    "e9",
    "j",
    " not ",
    " in ",
    "lambda",
    "exp(",
    "f'",
    "é",
]


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(st.one_of(st.text(max_size=30), st.lists(st.sampled_from(PIECES), max_size=12).map("".join)))
def test_any_text_is_a_formula_or_bad_input(text):
    try:
        formula = Formula.parse(text, "utility")
    except InputError as error:
        assert str(error).startswith("utility")
    else:
        assert np.shape(formula.evaluate(lambda *_: 1.5)) == ()

"""A formula over rows of data, as a tape that one kernel evaluates and differentiates in reverse.

So a new formula compiles nothing. Each operation runs over a block of rows, and leaves its value and its derivatives
by its first two operands. Whatever depends on no parameter is worked out once, as a column of the data.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import copy, exp, fill, log
from irlx.model.written.formula import ARITHMETIC, calculate

ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, EXP, LOG, LOG1P, LESS, EQUAL, WHERE = range(len(ARITHMETIC))
PARAMETER, PICK, COLUMN = range(len(ARITHMETIC), len(ARITHMETIC) + 3)
BLOCK = 256  # rows


class Slot(NamedTuple):
    """A value that depends on parameters."""

    number: int


class Tape(NamedTuple):
    code: Ints  # (nodes, 4) an operation and its operands, or a leaf and its place. The last is the result
    data: Floats  # (columns, rows)
    work: Floats  # (nodes, 4, BLOCK) for one thread: values, the two derivatives, and adjoints

    def take(self, rows: Ints) -> "Tape":
        return self._replace(data=np.ascontiguousarray(self.data[:, rows]))

    def fresh(self) -> "Tape":
        return self._replace(work=np.zeros((len(self.code), 4, BLOCK)))


NO_TAPE = Tape(np.empty((0, 4), np.int64), np.empty((0, 0)), np.empty((0, 4, BLOCK)))


class Recording:
    """Takes slots and constants, which are numbers or have a value for each of `rows`."""

    def __init__(self, rows: int) -> None:
        self.rows, self.code, self.columns = rows, dict[tuple[int, ...], int](), list[Any]()
        self._known: dict[int, int] = {}

    def _add(self, *code: int) -> Slot:
        return Slot(self.code.setdefault((*code, code[-1], code[-1])[:4], len(self.code)))

    def _column(self, values: Any) -> int:
        if id(values) not in self._known:
            self._known[id(values)] = len(self.columns)
            self.columns.append(values)
        return self._known[id(values)]

    def _slot(self, value: Any) -> int:
        return (value if isinstance(value, Slot) else self._add(COLUMN, self._column(value))).number

    def parameter(self, place: int) -> Slot:
        return self._add(PARAMETER, place)

    def pick(self, places: Ints) -> Slot:
        """For each row, the parameter at its own place."""
        return self._add(PICK, self._column(places))

    def apply(self, operation: str, *operands: Any) -> Any:
        if not any(isinstance(one, Slot) for one in operands):
            return calculate(operation, *operands)
        return self._add(list(ARITHMETIC).index(operation), *map(self._slot, operands))

    def tape(self, result: Any) -> Tape:
        if not isinstance(result, Slot):  # a column has no room for a result
            result = self._add(ADD, self._slot(result), self._slot(np.float64(0)))
        data = np.empty((len(self.columns), self.rows))
        for row, values in zip(data, self.columns, strict=True):
            row[:] = values
        return Tape(np.array(list(self.code)[: result.number + 1], np.int64), data, NO_TAPE.work)


@inline
def _exp(x: float) -> float:
    value = exp(x)
    value = 0.0 if x < -600.0 else value  # before products fall below the normal numbers, which are slow
    return math.inf if x > 700.0 else value


@inline
def _operate(operation: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """The value, and its derivatives by x and y. That of a power at 0 is 0 where the usual rule gives none."""
    if operation == ADD:
        return x + y, 1.0, 1.0
    if operation == SUBTRACT:
        return x - y, 1.0, -1.0
    if operation == MULTIPLY:
        return x * y, y, x
    if operation == DIVIDE:
        inverse = 1.0 / y
        return x * inverse, inverse, -x * inverse * inverse
    if operation == POWER:
        sign = 1.0 if np.rint(y / 2) * 2 == y else (-1.0 if np.rint(y) == y else math.nan)
        value = _exp(0.0 * x if y == 0.0 else y * z) * (sign if x < 0.0 else 1.0)
        return (
            value,
            (1.0 if y == 1.0 else 0.0) if x == 0.0 else y * value / x,
            0.0 if x == 0.0 else value * z,
        )
    if operation == EXP:
        value = _exp(x)
        return value, value, 0.0
    if operation == LOG:
        value = log(x if x > 1e-307 else 1e-307)
        value = value if x > 0.0 else (-math.inf if x == 0.0 else math.nan)
        return x if x == math.inf else value, 1.0 / x, 0.0
    if operation == LOG1P:
        return math.log1p(x), 1.0 / (1.0 + x), 0.0
    if operation == WHERE:
        return math.nan if z != z else (x if z else y), 1.0 if z else 0.0, 0.0 if z else 1.0
    holds = x < y if operation == LESS else x == y
    return math.nan if (x != x) | (y != y) else (1.0 if holds else 0.0), 0.0, 0.0


@inline
def _over(operation: int, x: Floats, y: Floats, z: Floats, out: Floats) -> None:
    value, by_x, by_y = out[0], out[1], out[2]
    for i in range(x.size):
        value[i], by_x[i], by_y[i] = _operate(operation, x[i], y[i], z[i])


@kernel
def _forward(tape: Tape, parameters: Floats, low: int, high: int) -> None:
    """Of one block. Each call of `_over` becomes a loop of its own, which vectorises."""
    for node in range(len(tape.code)):
        operation, first, out = tape.code[node, 0], tape.code[node, 1], tape.work[node]
        if operation == PARAMETER:
            fill(out[0][: high - low], parameters[first])
        elif operation == PICK:
            for i in range(high - low):
                out[0, i] = parameters[int(tape.data[first, low + i])]
        if operation >= PARAMETER:
            continue
        a, b, c = tape.code[first], tape.code[tape.code[node, 2]], tape.code[tape.code[node, 3]]
        x = tape.data[a[1]][low:high] if a[0] == COLUMN else tape.work[first, 0][: high - low]
        y = tape.data[b[1]][low:high] if b[0] == COLUMN else tape.work[tape.code[node, 2], 0]
        z = tape.data[c[1]][low:high] if c[0] == COLUMN else tape.work[tape.code[node, 3], 0]
        if operation == ADD:
            _over(ADD, x, y, z, out)
        elif operation == SUBTRACT:
            _over(SUBTRACT, x, y, z, out)
        elif operation == MULTIPLY:
            _over(MULTIPLY, x, y, z, out)
        elif operation == DIVIDE:
            _over(DIVIDE, x, y, z, out)
        elif operation == POWER:
            _over(POWER, x, y, z, out)
        elif operation == EXP:
            _over(EXP, x, y, z, out)
        elif operation == LOG:
            _over(LOG, x, y, z, out)
        elif operation == WHERE:
            _over(WHERE, x, y, z, out)
        else:
            _over(operation, x, y, z, out)


@inline
def _pass_back(tape: Tape, node: int, adjoint: Floats, derivative: Floats, gradient: Floats) -> None:
    """To an operand. A branch that was not taken may hold NaN, and passes nothing on."""
    if tape.code[node, 0] == PARAMETER:
        total = 0.0
        for i in range(adjoint.size):
            term = adjoint[i] * derivative[i]
            total += term if adjoint[i] else 0.0
        gradient[tape.code[node, 1]] += total
    elif tape.code[node, 0] != COLUMN:
        target = tape.work[node, 3]
        for i in range(adjoint.size):
            term = adjoint[i] * derivative[i]
            target[i] += term if adjoint[i] else 0.0


@kernel
def forward(tape: Tape, parameters: Floats, low: int, out: Floats) -> None:
    """The values of the rows from `low` on."""
    for begin in range(0, out.size, BLOCK):
        size = min(BLOCK, out.size - begin)
        _forward(tape, parameters, low + begin, low + begin + size)
        copy(out[begin:], tape.work[len(tape.code) - 1, 0][:size])


@kernel
def backward(tape: Tape, parameters: Floats, low: int, by_rows: Floats, gradient: Floats) -> None:
    """Add to `gradient` that of by_rows . values. It follows `forward`, whose last block is still in place."""
    last = len(tape.code) - 1
    for begin in range((by_rows.size - 1) // BLOCK * BLOCK, -1, -BLOCK):
        size = min(BLOCK, by_rows.size - begin)
        if begin + size < by_rows.size:
            _forward(tape, parameters, low + begin, low + begin + size)
        for node in range(last):
            if tape.code[node, 0] <= WHERE or tape.code[node, 0] == PICK:
                fill(tape.work[node, 3][:size], 0.0)
        copy(tape.work[last, 3], by_rows[begin : begin + size])
        for node in range(last, -1, -1):
            operation, first, work = tape.code[node, 0], tape.code[node, 1], tape.work[node]
            adjoint = work[3][:size]
            if operation <= WHERE:
                _pass_back(tape, first, adjoint, work[1], gradient)
                _pass_back(tape, tape.code[node, 2], adjoint, work[2], gradient)
            elif operation == PICK or (operation == PARAMETER and node == last):
                for i in range(size):
                    gradient[int(tape.data[first, low + begin + i]) if operation == PICK else first] += (
                        adjoint[i]
                    )


@kernel
def forward_each(tape: Tape, parameters: Floats, edges: Ints, out: Floats) -> None:
    """`out` (draw, rows) for `parameters` (draw, runs, P), where run j has the rows edges[j] to edges[j + 1]."""
    for draw in range(len(out)):
        for j in range(edges.size - 1):
            forward(tape, parameters[draw, j], edges[j], out[draw][edges[j] : edges[j + 1]])

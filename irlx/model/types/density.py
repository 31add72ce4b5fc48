"""The posterior of all the types' parameters, with the types summed out, as a density for the general sampler.

A point x holds each type's own coordinates, then those that the types share, and last those of `Types.blocks`. So a
swap of labels only permutes x.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.model.density import PosteriorDensity, Segment
from irlx.model.problem import Problem
from irlx.model.types.mixture import mixture_closure


@kernel
def _move_one(pointer: Any, x: Floats, uniforms: Floats, wanted: int) -> float:
    """One agent's own move, for a type picked at random. What is left of that draw is uniform too."""
    move, k, width = opened(pointer)
    j = int(k * uniforms[0])
    uniforms[0] = k * uniforms[0] - j
    return call(move, x[j * width : (j + 1) * width], uniforms, wanted)


@kernel
def _tied(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    """It fills in the `values` that copy others, for the record."""
    inner, source = opened(pointer)
    for i in range(source.size):
        values[i] = values[source[i]]
    return call(inner, values, out, wanted)


class TypesDensity(PosteriorDensity):
    def __init__(self, problem: Problem) -> None:
        assert problem.types
        self.problem, self.types, k = problem, problem.types, problem.types.count
        self.one = PosteriorDensity(replace(problem, types=None))
        self.layout = problem.variation.parameters(problem.parameters)
        own = [(b, math.prod(b.shape[1:])) for b in self.layout.blocks if b.free and "type" in b.by]
        self.width = sum(size for _, size in own)  # of one type in x
        each = [Segment(b.prior, self.layout.place(b.name) + j * n, n) for j in range(k) for b, n in own]
        shared = [self.segment(b) for b in self.layout.blocks if b.free and "type" not in b.by]
        self.source = np.arange(self.layout.size)  # of each parameter's value
        if written := problem.model.written:  # the first type holds the weights that all share
            self.width, size = sum(term.by_type for term in written.terms), len(written.terms)
            each = [Segment(written.prior.part(0, self.width), j * size, self.width) for j in range(k)]
            shared[:0] = [Segment(written.prior.part(self.width, size), self.width, size - self.width)] * (
                size > self.width
            )
            self.source[: k * size].reshape(k, size)[:, self.width :] = np.arange(self.width, size)
        self.arrange([*each, *shared])
        self.first_chance = k * self.width + self.one.dimension - self.width  # in x
        seen = problem.observations()
        rows = len(seen.pair if self.types.per == "step" else seen.tally().pair)
        self.cost = k * (self.one.cost + 100) + (40 if self.types.per == "step" else 5 * k) * rows

    def likelihood(self) -> Closure:
        flat, variation = self.layout.named(1.0 * self.source), self.problem.variation
        places = np.concatenate([self.one.layout.flat(own) for own in variation.each(flat)])
        identity = sparse.eye_array(self.layout.place(self.types.blocks[0].name), format="csr")
        mixed = mixture_closure(self.problem, identity[places.astype(int)])
        return (
            Closure(_tied, (mixed.handle, self.source), keep=mixed) if self.problem.model.written else mixed
        )

    def own_move(self) -> Closure | None:
        move = self.one.own_move()
        return move and Closure(_move_one, (move.handle, self.types.count, self.width), keep=move)

    def start(self, rng: np.random.Generator) -> Floats:
        each = [self.one.start(rng) for _ in range(self.types.count)]
        chances = rng.normal(size=self.dimension - self.first_chance)
        return np.concatenate([*(x[: self.width] for x in each), each[0][self.width :], chances])

    def places(self, order: Ints) -> Ints:
        """(..., d) the indices that put the types of x in `order` (..., K)."""
        rows, k = self.types.chances_prior.shape
        width, lead, first = self.width, order.shape[:-1], self.first_chance
        line = np.tile(np.arange(rows + len(self.types.steps)), (*lead, 1))
        line[..., 1:rows] = 1 + order[..., : rows - 1]
        own = order[..., None] * width + np.arange(width)
        chances = first + line[..., None] * k + order[..., None, :]
        shared = np.tile(np.arange(k * width, first), (*lead, 1))
        return np.concatenate([own.reshape(*lead, -1), shared, chances.reshape(*lead, -1)], axis=-1)

"""Responses: what comes between the chances that an agent means and those with which it is seen to answer."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from irlx.arrays import Floats
from irlx.compiled.closure import Closure
from irlx.errors import InputError
from irlx.model.parameters import Block
from irlx.model.priors import Distribution, Fixed
from irlx.model.terms import Terms
from irlx.settings import Component, Registry


class Response(Component):
    """It has one parameter. Its `name` is that parameter's, and a key of `fit`: a number, or "infer"."""

    prior: ClassVar[Distribution]
    meaning: ClassVar[str]  # for the answer
    neutral: ClassVar[float] = 0.0  # the default, at which it changes nothing
    value: Any

    @classmethod
    def of(cls, value: Any) -> Self:
        try:
            return cls.parse({"value": value})
        except InputError as error:
            raise InputError(cls.name + str(error).removeprefix("value")) from None

    @property
    def block(self) -> Block:
        return Block(self.name, self.prior if self.value == "infer" else Fixed(value=self.value))

    @abstractmethod
    def log_chances(self, meant: Floats, uniform: Floats, value: Floats) -> Floats:
        """(..., m) from the log-chances `meant`, those `uniform` (m,) of a random answer, and `value` (..., 1)."""

    @abstractmethod
    def closure(self, inner: Closure, meant: Terms, seen: Terms, uniform: Floats, place: int) -> Closure:
        """The same, compiled, round the closure of the terms `meant`. Its parameter is at `place`."""


RESPONSES: Registry[Response] = Registry("response", lapse="irlx.model.responses.lapse:Lapse")

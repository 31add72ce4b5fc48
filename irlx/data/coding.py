"""How the columns of a table of choices become features. A fit keeps it, to read later tables likewise."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from irlx.data.labels import key


class Coding(NamedTuple):
    constants: bool = False
    categories: tuple[str, ...] = ()  # columns of numbers that are codes
    bases: Mapping[str, str] = MappingProxyType({})  # by column
    covariates: tuple[str, ...] = ()  # columns that describe the person
    opt_out: str | None = None
    drop_incomplete: bool = False
    slopes: bool = False  # whether covariates act on the constants, and not on a population
    levels: Mapping[str, tuple[str, ...]] | None = None  # once a table is read: of each category, base first

    def is_category(self, name: str) -> bool:
        return key(name) in map(key, self.categories)

    def is_covariate(self, name: str) -> bool:
        return key(name) in map(key, self.covariates)

    def base(self, name: str) -> str | None:
        return next((level for column, level in self.bases.items() if key(column) == key(name)), None)

    @property
    def of_choices(self) -> list[str]:
        """The options given that only a table of choices can use."""
        given = {"--constants": self.constants, "--covariate": self.covariates, "--opt-out": self.opt_out}
        return [option for option, value in given.items() if value]

"""A model as its user declared it, before it meets any data."""

import re
from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple, Self

from irlx.errors import InputError, suggestion
from irlx.model.written.formula import Formula
from irlx.model.written.model import Link
from irlx.text import short

LINKS: dict[str, Link] = {
    "normal": "identity",
    "student_t": "identity",
    "lognormal": "log",
    "logitnormal": "logit",
}
FIELDS = ("prior", "range", "by", "spread")
MOST_CROSSED = 3  # names in one term
Names = tuple[str, ...]  # whose product is a term; none for the mean


def split(text: str, separator: str) -> list[str]:
    """Where that stands outside of brackets."""
    depth, parts = 0, [""]
    for letter in text:
        depth += (letter == "(") - (letter == ")")
        parts[-1:] = [parts[-1], ""] if letter == separator and not depth else [parts[-1] + letter]
    return [part.strip() for part in parts]


def as_number(value: object) -> float | None:
    """YAML takes 1e-3 for text."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return number if abs(number) < 1e100 and not isinstance(value, bool) else None


class By(NamedTuple):
    """In the notation of lme4."""

    shared: tuple[Names, ...]
    own: tuple[Names, ...]  # that each subject has their own of

    @classmethod
    def parse(cls, text: str, place: str) -> Self:
        def terms(item: str) -> list[Names]:
            factors = [tuple(name.strip() for name in factor.split(":")) for factor in item.split("*")]
            names = sum(factors, ())
            if (
                any(not name or re.search(r"[()|/^]|^-|\s-\s", name) for name in names)
                or len(names) > MOST_CROSSED
            ):
                raise InputError(
                    f"{place}: cannot read {short(item, 60)!r}. Write as in group + (1 + condition | subject)."
                )
            if "subject" in map(str.lower, names):
                raise InputError(f"{place}: write (1 | subject) for a value of each subject's own.")
            return [sum(some, ()) for n in range(len(factors)) for some in combinations(factors, n + 1)]

        shared, own = list[Names](), list[Names]()
        for item in split(text, "+"):
            if not (found := re.fullmatch(r"\(?([^()|]*)\|\|?([^()|]*)\)?", item)):
                shared += [] if item == "1" else terms(item)
                continue
            if found[2].strip().lower() != "subject":
                raise InputError(
                    f"{place}: only `subject` can follow |. Name yours with --column subject=NAME."
                )
            inner = split(found[1], "+")
            own += [()] * ("0" not in inner) + [
                term for x in inner if x not in ("0", "1") for term in terms(x)
            ]
        return cls(tuple(shared), tuple(own))

    @property
    def names(self) -> list[str]:
        return [name for term in (*self.shared, *self.own) for name in term]


class Prior(NamedTuple):
    family: str
    arguments: tuple[Formula, ...]  # of numbers and `typical`

    @classmethod
    def parse(cls, text: str, place: str) -> Self:
        if not (found := re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", text, re.DOTALL)):
            raise InputError(
                f"{place}: {short(text, 60)!r} is no prior. Write one such as lognormal(0, 1), or a number."
            )
        if (family := found[1].lower()) not in LINKS:
            raise InputError(f"{place}: there is no prior {short(found[1])!r}. {suggestion(family, LINKS)}")
        wanted = ("df", "m", "s")[family != "student_t" :]
        if len(given := split(found[2], ",")) != len(wanted):
            raise InputError(f"{place}: write {family}({', '.join(wanted)}).")
        return cls(family, tuple(Formula.parse(one, place) for one in given))


class Declared(NamedTuple):
    """A parameter. A `prior` of None is the usual one, if it has one."""

    prior: Prior | float | None = None
    range: tuple[float, float] | None = None
    by: By | None = None
    spread: Formula | None = None
    inferred: bool = False  # whether it is, if it has no prior

    @classmethod
    def parse(cls, fields: Mapping[Any, Any], place: str) -> Self:
        if wrong := [str(name) for name in fields if name not in FIELDS]:
            raise InputError(f"{place}: unknown key {short(wrong[0])!r}. {suggestion(wrong[0], FIELDS)}")
        prior, bounds, by, spread = map(fields.get, FIELDS)
        inferred = prior == "infer"
        if prior is None or inferred:
            prior = None
        elif (prior := as_number(prior)) is None:
            prior = Prior.parse(str(fields["prior"]), place)
        if bounds is not None:
            bounds = tuple(map(as_number, bounds)) if isinstance(bounds, list | tuple) else ()
            if len(bounds) != 2 or None in bounds or bounds[0] >= bounds[1]:
                raise InputError(f"{place}.range: give the lower and the upper bound, as in [0, 2].")
            if not (isinstance(prior, Prior) and prior.family == "logitnormal"):
                raise InputError(f"{place}.range goes with a logitnormal prior.")
        by = (
            None
            if by is None
            else By.parse(" + ".join(map(str, by)) if isinstance(by, list) else str(by), f"{place}.by")
        )
        spread = None if spread is None else Formula.parse(str(spread), f"{place}.spread")
        return cls(prior, bounds, by, spread, inferred)

    @property
    def formulas(self) -> list[Formula]:
        return [
            *(self.prior.arguments if isinstance(self.prior, Prior) else ()),
            *filter(None, [self.spread]),
        ]

    @property
    def value(self) -> float | None:
        """If that is all that there is to it."""
        return self.prior if isinstance(self.prior, float) and not (self.by and any(self.by)) else None


class ModelFile(NamedTuple):
    name: str  # for errors
    utility: str | None
    bias: str | None
    parameters: dict[str, Declared]
    report: dict[str, str]
    aliases: dict[str, str]  # the user's column for a name of the model
    total: str | None = None
    total_start: float = 0.0

    @property
    def formulas(self) -> dict[str, Formula]:
        """By their keys in the file."""
        texts = {"utility": self.utility, "bias": self.bias, "total": self.total} | {
            f"report.{name}": x for name, x in self.report.items()
        }
        return {
            key: Formula.parse(text, f"{self.name}, {key}") for key, text in texts.items() if text is not None
        }

    @property
    def varied_by(self) -> list[str]:
        return [name for one in self.parameters.values() if one.by for name in one.by.names]

    @property
    def columns(self) -> list[str]:
        """Every name that may be a column's."""
        formulas = *self.formulas.values(), *(x for one in self.parameters.values() for x in one.formulas)
        names = (name for one in formulas for name in one.names)
        return list(dict.fromkeys([*names, *self.varied_by]))

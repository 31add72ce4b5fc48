"""Options that several commands share."""

from typing import Annotated, Literal

from typer import Option

from irlx.errors import InputError

COLUMN_FORM = "OURS=YOURS, as in --column state=bin"
Kind = Literal["action", "comparison"]
Columns = Annotated[
    list[str] | None,
    Option(metavar="OURS=YOURS", help="Your name for a column, as in state=bin. Repeat for more."),
]
Ignored = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Leave a column out of every table. Repeat for more.")
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A code for a missing value; COLUMN=TEXT for one column. Repeat for more."),
]
NotMissing = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A real value that looks like such a code, as -99 or none. Repeat for more."),
]
Terminal = Annotated[
    list[str] | None, Option(metavar="STATE", help="A state where episodes end. Repeat for more.")
]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Chains at once. Default: all cores.")]


def pairs(
    option: str, given: list[str] | None, form: str = COLUMN_FORM, last: bool = False
) -> dict[str, str]:
    """A repeated NAME=VALUE, split at the first equals sign or the `last`."""
    found: dict[str, str] = {}
    for text in given or ():
        name, _, value = text.rpartition("=") if last else text.partition("=")
        if not name or not value:
            raise InputError(f"{option} {text}: write {form}.")
        if found.setdefault(name, value) != value:
            raise InputError(f"{option} names {name!r} twice.")
    return found

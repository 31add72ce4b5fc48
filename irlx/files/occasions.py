"""The choices table, long or wide, as occasions with their options, features and answers."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from irlx.arrays import Bools, Floats, Ints
from irlx.data.labels import Labels, as_text, key
from irlx.errors import InputError
from irlx.files.answers import Listing, chosen_in, occasion_counts, read_answers, stages
from irlx.files.attributes import NOT_NUMBERS, check_width, read_attributes
from irlx.files.categories import blanks
from irlx.files.cells import numbers, settling, truths, yes_or_no
from irlx.files.chunks import read_chunks
from irlx.files.demos import near_twins
from irlx.files.features import feature_names
from irlx.files.misnamed import COUNT, FLAGS, says
from irlx.files.naming import OURS, Naming, quoted
from irlx.files.order import is_ordered
from irlx.files.table import Sources, Stack, Table, stacked
from irlx.files.times import sorted_by, times_of
from irlx.files.weights import read_weights
from irlx.files.wide import pairing_of, to_long
from irlx.mdp.dynamics import Size, check_size
from irlx.text import listed

ANSWERS = ("chosen", "rank", "count")
COLUMNS = ("state", "action", *ANSWERS, "subject", "available", "order", "weight")
OPTION = r"^(alt|alternative|option|concept|profile|mode)s?( ?(id|no|nr|num|number))?$"


class Picks(NamedTuple):
    """(d,) each, by subject and then in the order of time. New menus have one for each, at its first option."""

    option: Ints
    count: Floats  # type: ignore[assignment]
    weight: Floats | None
    stage: Ints  # of a ranking, from 0


class ChoiceTable(NamedTuple):
    """m occasions, by subject and then state, and their n available options, by occasion and then action."""

    table: Table
    state: np.ndarray  # (m,) labels
    subject: np.ndarray | None  # (m,) labels
    picks: Picks
    occasion: Ints  # (n,)
    action: pd.Series  # (n,) labels
    features: list[str]
    values: Floats  # (n, k)
    notes: list[str]
    people: pd.DataFrame  # the distinct rows of `subject` and the covariates of a population

    @property
    def name(self) -> str:
        return self.table.name


def check_limits(name: str, occasions: int, options: int, features: int) -> None:
    """The terminal state adds a state and a pair."""
    check_size(Size(occasions + 1, options + 1, options))
    check_width(name, options, features)


def read_occasions(source: Sources, role: str, naming: Naming, decided: bool, to_fit: bool) -> ChoiceTable:
    """Only a table that is `decided` has its choices read, and only one `to_fit` needs features that vary."""
    table = stacked(source, role, (), COLUMNS, naming, ANSWERS if decided else ("state", "action", *ANSWERS))
    rows, notes = _long_rows(table, decided), list[str]()
    names = _feature_columns(table, rows, to_fit)
    listing = _listing(table, rows, names, notes)
    if decided:
        listing, count, stage = _answered(listing, names, notes)
    table, rows, offered, occasion, name_of = listing
    if to_fit and "available" not in rows:
        _check_flags(table, rows[names], stage >= 0)
    listing.refuse(
        np.bincount(occasion, offered)[occasion] == 0, lambda i: f"{name_of(i)} has no available option."
    )
    first, action = np.unique(occasion, return_index=True)[1], rows["action"]
    check_limits(table.name, len(first), int(offered.sum()), len(names))
    actions = Labels.sorted(action)
    notes += near_twins(actions, "options")
    order = np.flatnonzero(offered)[np.argsort((occasion * len(actions) + actions.find(action))[offered])]
    real = (
        (action != naming.coding.opt_out).to_numpy(bool)[offered]
        if naming.coding.opt_out
        else offered[offered]
    )
    columns, values = read_attributes(
        table, rows if offered.all() else rows[offered], names, occasion[offered], real, to_fit
    )
    place_of = (np.cumsum(offered) - 1)[order]
    for column in values.T:  # in place, as they may fill much of the memory
        column[:] = column[place_of]
    people = [name for name in table.others if naming.coding.is_covariate(name)]
    unread = set() if decided else {"chosen", "rank", "order"}
    used = {*names, *people * (decided or naming.coding.slopes)} | ({*COLUMNS} - {*table.others} - unread)
    notes += table.notes([name for name in rows if name not in used])
    notes += [
        f"The column {name!r} of {table.name} is fitted as a feature."
        for name in names
        if to_fit and not naming.named.only and (key(name) in map(key, OURS) or says(COUNT, name))
    ]
    if left := np.sum(~offered):
        notes.append(f"Left out {left:,} rows of {table.name} for unavailable options.")
    state, who = (rows[x].iloc[first].to_numpy(object) if x in rows else None for x in ("state", "subject"))
    assert state is not None
    if decided:
        subject = 0 * first if who is None else pd.factorize(who)[0]
        time = np.argsort(_sequence(table, rows, occasion, first, subject))
    else:
        heads = np.isin(np.arange(len(rows)), order[np.unique(occasion[order], return_index=True)[1]])
        count, stage, time = occasion_counts(listing, heads) * heads, heads - 1, np.arange(len(first))
    step: Ints = 0 * order
    row, menu = order, occasion[order]
    if decided and "rank" in rows:
        kept, step = stages(menu, stage[order])
        row, values = order[kept], values[kept]
        opens = (np.diff(occasion[row], prepend=-1) != 0) | (np.diff(step, prepend=-1) != 0)
        menu, old = np.cumsum(opens) - 1, occasion[row][opens]
        state = np.array([f"{x}, rank {i + 1}" for x, i in zip(state[old], step[opens], strict=True)], object)
        who = None if who is None else who[old]
    picked = np.flatnonzero(stage[row] == step)
    picked = picked[np.argsort(time[occasion[row][picked]], kind="stable")]
    at = row[picked]
    picks = Picks(picked, count[at], _weights(listing, at, count[at]), step[picked])
    described = rows[["subject", *people]].drop_duplicates() if people and who is not None else pd.DataFrame()
    return ChoiceTable(table, state, who, picks, menu, action.iloc[row], columns, values, notes, described)


def _long_rows(table: Table, decided: bool) -> pd.DataFrame:
    rows = _rows(table)
    if pairing := pairing_of(table, rows):
        rows = to_long(table, rows, pairing)
    if "rank" in rows and "chosen" in rows:
        if "rank" in table.naming.columns:
            raise InputError(
                f"{table.name} has both ranks and a column of what was chosen. Leave one out with --ignore."
            )
        table.others.append(name := table.written.pop("rank") + " ")  # a place in a list, and so a feature
        table.written[name], rows = name.strip(), rows.rename(columns={"rank": name})
    if decided and not {*ANSWERS} & {*rows}:
        raise table.lacks("chosen", "state, action, chosen")
    if "state" not in rows:
        raise table.lacks("state", "state, action, chosen, or with columns such as price.bus for each option")
    return rows


def _feature_columns(table: Table, rows: pd.DataFrame, to_fit: bool) -> list[str]:
    naming, coding = table.naming, table.naming.coding
    lacking = [name for name in coding.covariates if key(name) not in map(key, table.others)]
    if lacking and (to_fit or coding.slopes or table.role == "holdout"):
        raise InputError(f"--covariate {lacking[0]}: {table.name} has no such column.")
    if to_fit and coding.covariates and (coding.slopes or "subject" not in rows):
        naming.coding = coding._replace(slopes=True, constants=True)
    if to_fit and naming.named.only:
        if naming.coding.constants:
            raise InputError(
                "--constants, and --covariate with no population, add linear weights, and the model has a utility. "
                "Write them there, as in linear(action) or slope * age * (action == 'bus')."
            )
        if coding.opt_out and "action" not in naming.named.all:
            raise InputError(
                f"--opt-out needs a constant in the utility, as in none * (action == {coding.opt_out!r})."
            )
    return [name for name in feature_names(table, rows) if not coding.is_covariate(name)]


def _listing(table: Table, rows: pd.DataFrame, names: list[str], notes: list[str]) -> Listing:
    """With its labels as text, and a row for any opt-out."""
    given, owners = table.labels(rows, "state"), [table.labels(rows, "subject")] if "subject" in rows else []
    if (state := table.told_apart(given, *owners)) is not given:
        notes.append(
            f"Some states recur between the files of {table.role}. They were taken for separate occasions, "
            f"and labelled "
            f"as in {state.iloc[0]!r}."
        )
    states = Labels.sorted(state)
    place = states.find(state).astype(np.int64)
    for subject in owners:
        place += (subjects := Labels.sorted(subject)).find(subject).astype(np.int64) * len(states)
        notes += near_twins(subjects, "subjects")
    occasion = np.unique(place, return_inverse=True)[1]
    if "action" in rows:
        action = table.labels(rows, "action")
    else:
        action = as_text(pd.Series(occasion, rows.index).groupby(occasion).cumcount() + 1)
        _check_unlabelled(table, rows[names], action)
        table.written["action"] = "action"
        notes.append(
            f"{table.name} has no `action` column, so each occasion's options are numbered in their order."
        )
    rows = rows.assign(state=state, action=action, **dict(zip(["subject"], owners, strict=False)))
    offered = truths(table, rows, "available", False) if "available" in rows else np.ones(len(rows), bool)
    listing = _named(table, rows, offered, occasion)

    def twice(i: int) -> str:
        earlier = table.at(rows.index[np.argmax(option == option[i])])
        hint = " If states repeat across subjects, pass --column subject=NAME." if not owners else ""
        cause = f"{listing.name_of(i)} lists action {action.iloc[i]!r} twice, first at {earlier}."
        return f"{cause} Each occasion needs a state of its own.{hint}"

    option = occasion * len(rows) + pd.factorize(action)[0]
    listing.refuse(pd.Index(option).duplicated(), twice)
    return _with_opt_out(listing, names, notes) if table.naming.coding.opt_out else listing


def _named(table: Table, rows: pd.DataFrame, offered: Bools, occasion: Ints) -> Listing:
    def name_of(i: int) -> str:
        state = rows["state"].iloc[i].removeprefix(f"{table.file_name(rows.index[i])}: ")
        return f"state {state!r}" + (f" of subject {rows['subject'].iloc[i]!r}" if "subject" in rows else "")

    return Listing(table, rows, offered, occasion, name_of)


def _check_unlabelled(table: Table, features: pd.DataFrame, number: pd.Series) -> None:
    """As a feature, the options' own label would change the model."""
    for name in features:
        if says(OPTION, name) or (as_text(features[name]) == number).all():
            raise InputError(
                f"{table.name} has no column 'action', and {name!r} looks like the options' labels. Pass --column "
                f"action={quoted(name)}. If it is a feature, add a column `action` that numbers the options."
            )


def _with_opt_out(listing: Listing, names: list[str], notes: list[str]) -> Listing:
    """Where the table has no row for it, an occasion with no answer chose it."""
    (table, rows, offered, occasion, _), label = listing, listing.table.naming.coding.opt_out or ""
    if (none := Labels([label]).find(rows["action"]) >= 0).any():
        cells = rows.loc[none, names].apply(as_text)
        if len(filled := cells.columns[~cells.apply(lambda x: x.str.fullmatch(r"|0([.,]0*)?|NA")).all()]):
            notes.append(
                f"The opt-out has features of 0, whatever {table.name} gives it for {listed(list(filled))}."
            )
        return _named(table, rows.assign(action=rows["action"].mask(none, label)), offered, occasion)
    first = np.unique(occasion, return_index=True)[1]
    more = rows.iloc[first].assign(action=label)
    if "rank" in rows or ("count" in rows and "chosen" not in rows and table.naming.coding.levels is None):
        raise InputError(
            f"--opt-out {label}: with ranks or counts, {table.name} needs a row for that option."
        )
    if "chosen" in rows:
        picked = chosen_in(table, rows)
        rows, more = rows.assign(chosen=picked), more.assign(chosen=np.bincount(occasion, picked) == 0)
        if table.naming.coding.levels is None and not more["chosen"].any():
            nearest = Labels.sorted(rows["action"]).nearest(label)
            raise InputError(
                f"--opt-out {label}: {table.name} has no such option, and no occasion with nothing chosen. The nearest "
                f"is {nearest!r}."
            )
    rows, occasion = pd.concat([rows, more]), np.r_[occasion, occasion[first]]
    order = np.argsort(rows.index, kind="stable")
    return _named(table, rows.iloc[order], np.r_[offered, first >= 0][order], occasion[order])


def _answered(listing: Listing, names: list[str], notes: list[str]) -> tuple[Listing, Floats, Ints]:
    """Without the occasions that say nothing, and with what `read_answers` gives."""
    (table, rows, offered, occasion, name_of), (count, stage) = listing, read_answers(listing)
    silent, coding = np.bincount(occasion, stage >= 0) == 0, table.naming.coding
    listing.refuse(
        (silent & (np.bincount(occasion) == 1))[occasion],
        lambda i: f"{name_of(i)} has only this row, and so no chosen option. Is a label misspelled?",
    )
    hint = "" if coding.opt_out else " If they mean none of these, pass --opt-out LABEL."
    left = {
        f"with no chosen option.{hint}": silent,
        "with a count of 0.": ~silent & (np.bincount(occasion, count) == 0),
    }
    if coding.drop_incomplete:
        gaps = np.any([blanks(table, rows[name]) for name in names] or [~offered], axis=0) & (
            rows["action"] != (coding.opt_out or "")
        ).to_numpy(bool)
        for name in (name for name in table.others if coding.slopes and coding.is_covariate(name)):
            gaps |= blanks(table, rows[name])
        left["with a missing value, on request."] = (np.bincount(occasion, gaps & offered) > 0) & ~np.any(
            [*left.values()], axis=0
        )
    notes += [f"Skipped {x.sum():,} occasions of {table.name} {why}" for why, x in left.items() if x.any()]
    if (kept := ~np.any([*left.values()], axis=0)[occasion]).all():
        return listing, count, stage
    if not kept.any():
        raise InputError(f"{table.name} has no decisions. {notes[-1]}")
    renumbered = np.unique(occasion[kept], return_inverse=True)[1]
    return _named(table, rows[kept], offered[kept], renumbered), count[kept], stage[kept]


def _weights(listing: Listing, picked: Ints, count: Floats) -> Floats | None:
    table, rows = listing[:2]
    if not table.is_weighted:
        return None
    advice = "A sampling weight is for the whole occasion."
    each = listing.shared(
        "weight", lambda stated: numbers(table, rows[stated], ["weight"], advice=" ")[:, 0], advice
    )
    return read_weights(table, pd.DataFrame({"weight": each[picked]}, rows.index[picked]), count)


def _sequence(table: Table, rows: pd.DataFrame, occasion: Ints, first: Ints, subject: Ints) -> Ints:
    """By the named order, or else as in the table. If an occasion's rows stand apart, that is no order of time."""
    if is_ordered(table):

        def sort(time: Floats) -> Ints:
            return np.lexsort((time, subject[occasion]))

        return pd.unique(occasion[sorted_by(table, rows.index.to_numpy(), times_of(rows["order"]), sort)])
    together = np.count_nonzero(np.diff(occasion)) + 1 == len(first)
    return np.lexsort((first, subject)) if together else np.arange(len(first))


def _rows(table: Table) -> pd.DataFrame:
    """A table that is too large is refused as soon as that shows."""
    chunks, options, settled, coding = list[pd.DataFrame](), 0, None, table.naming.coding
    for chunk in read_chunks(table):
        options += int(truths(table, chunk, "available", False).sum()) if "available" in chunk else len(chunk)
        names = feature_names(table, chunk)
        check_limits(table.name, 0, options, len(names))
        if len(chunks) == 1 and not isinstance(table, Stack):  # each file of a stack has its own decimal mark
            text = {*table.naming.named.text, *map(key, (*coding.categories, *(coding.levels or ())))}
            numeric = [name for name in names if key(name) not in text]
            head = chunks[0].iloc[:100]
            whole = ~np.any([blanks(table, head[name]) for name in numeric], axis=0)
            settled = settling(head[whole], numeric) if numeric and whole.any() else None
            chunks[0] = _as_numbers(table, chunks[0], *settled) if settled else chunks[0]
        chunks.append(_as_numbers(table, chunk, *settled) if settled else chunk)
    return pd.concat(chunks)


def _as_numbers(table: Table, chunk: pd.DataFrame, names: list[str], settler: pd.DataFrame) -> pd.DataFrame:
    """Text takes three times the room. The first of `names` stays text, to settle the mark of any other column."""
    try:
        values = numbers(table, pd.concat([settler, chunk]), names, advice=NOT_NUMBERS)[1:]
    except InputError:  # only later is it known which rows need their features
        gaps = np.column_stack([blanks(table, chunk[name]) for name in names])
        gaps |= ~truths(table, chunk, "available")[:, None] if "available" in chunk else False
        filled = pd.concat([settler[names], chunk[names].apply(as_text).mask(gaps, "0")])
        values = np.where(gaps, np.nan, numbers(table, filled, names, advice=NOT_NUMBERS)[1:])
    # Arrow joins chunks with no copy, and can give their memory back.
    columns = (
        pd.arrays.ArrowExtensionArray(pa.concat_arrays([pa.array(x, from_pandas=True)])) for x in values.T[1:]
    )
    return chunk.assign(**dict(zip(names[1:], columns, strict=True)))


def _check_flags(table: Table, features: pd.DataFrame, chosen: Bools) -> None:
    """As a feature, availability would get an endless weight."""
    for name in features:
        yes = yes_or_no(features[name]) if says(FLAGS["available"], name) else None
        if yes is not None and len(np.unique(yes[chosen])) == 1:
            raise InputError(
                f"{table.name} has a column {name!r}. If it is true where the option was on offer, pass "
                f"--column available={quoted(name)}. If it is a feature, rename it. Otherwise pass "
                f"--ignore {quoted(name)}."
            )

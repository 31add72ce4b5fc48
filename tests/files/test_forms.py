"""Tables of choices as people keep them give what the plain long form does, or a message with the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

import irlx
from tests.helpers import irlx_command, read, real_data, write

MODES, SIZE = np.array(["bus", "car", "rail"]), 80


def trips(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"state": np.arange(SIZE).repeat(3) + 1, "action": np.tile(MODES, SIZE)})
    table = table.assign(
        price=rng.integers(4, 30, 3 * SIZE) / 4, brand=rng.choice(["red", "blue", "grey"], 3 * SIZE)
    )
    felt = rng.gumbel(size=3 * SIZE) - 0.5 * table["price"] + (table["brand"] == "red")
    rank = felt.groupby(table["state"]).rank(ascending=False).astype(int)
    return table.assign(chosen=1 * (rank == 1)), rank


LONG, RANK = trips()
PRICED = LONG.drop(columns="brand")


def wide(table=LONG, name="{}.{}"):
    found = table.drop(columns="chosen").pivot(index="state", columns="action")
    found.columns = [name.format(*column) for column in found.columns]
    return found.assign(chosen=table[table["chosen"] == 1].set_index("state")["action"]).reset_index()


def fitted(table, **keys):
    return irlx.fit(choices=table, method="maxent", **keys)


def estimates(fit):
    return fit.weights.set_index("feature")["mean"].to_dict()


def logit(x, counts):
    """The maximum for features (occasions, options, k) and counts (occasions, options)."""
    return minimize(lambda w: -np.sum(counts * log_softmax(x @ w, axis=1)), np.zeros(x.shape[2]), tol=1e-10).x


def assert_fit(fit, **columns):
    x = np.stack([np.reshape(x.to_numpy(float), (SIZE, 3)) for x in columns.values()], axis=-1)
    expected = dict(zip(columns, logit(x, LONG["chosen"].to_numpy().reshape(SIZE, 3)), strict=True))
    assert estimates(fit) == pytest.approx(expected, abs=1e-4)


def saved_otherwise(table):
    """With other separators, letter cases, titles and empty rows."""
    yield write(table.to_csv(index=False, sep=";", decimal=","), "semicolons.csv")
    yield write(
        "Trips, as of May\n\n" + table.to_csv(index=False, sep="\t").replace("\n", "\r\n\r\n", 3), "title.csv"
    )
    yield write(table.rename(columns=str.upper).to_csv(index=False), "capitals.csv")
    table.to_excel("book.xlsx", index=False, startrow=2)
    yield "book.xlsx"


COUNTED = PRICED.rename(columns={"chosen": "count"})
NONE = PRICED.assign(price=PRICED["price"].mask(PRICED["action"] == "rail"))
FORMS = {
    "wide": (wide(), {"constants": True}),
    "categories": (LONG, {"base": {"brand": "red"}}),
    "unlabelled": (PRICED.drop(columns="action"), {}),
    "opt-out": (NONE, {"opt_out": "rail"}),
    "ranks": (PRICED.drop(columns="chosen").assign(rank=RANK.mask(RANK > 2)), {}),
    "counts": (COUNTED.assign(count=4 - RANK), {}),
    "weights": (PRICED.assign(w=0.25 + PRICED["state"] % 3), {"columns": {"weight": "w"}}),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_saved_otherwise_is_read_the_same(form):
    table, keys = FORMS[form]
    clean = fitted(table, **keys)
    for path in saved_otherwise(table):
        found = fitted(path, **keys)
        assert found.summary["log_likelihood"] == pytest.approx(clean.summary["log_likelihood"]), path
        np.testing.assert_allclose(found.weights["mean"], clean.weights["mean"], atol=1e-7)


@pytest.mark.parametrize("name", ["{}.{}", "{}_{}", "{1}_{0}", "{} {}"])
def test_wide_is_long(name):
    assert_fit(fitted(wide(PRICED, name).drop(columns="state")), price=LONG["price"])


def test_wide_with_numbered_options_one_that_nobody_chose_and_one_that_was_not_offered():
    table = wide(PRICED.assign(action=np.tile([1, 2, 3], SIZE)), "{}{}").assign(
        price4=[50.0, None] * (SIZE // 2)
    )
    fit = fitted(table)
    assert_fit(fit, price=LONG["price"])
    assert fit.summary["actions"] == 4 and "unavailable" in fit.text


def test_categories_constants_and_their_bases():
    brands = {f"brand={x}": LONG["brand"] == x for x in ("grey", "red")}
    assert_fit(fitted(LONG), price=LONG["price"], **brands)
    coded = PRICED.assign(code=LONG["brand"].map({"blue": 1, "grey": 2, "red": 3}))
    levels = {"code=1": coded["code"] == 1, "code=2": coded["code"] == 2}
    constants = {f"action={x}": LONG["action"] == x for x in ("bus", "rail")}
    fit = fitted(coded, category=["code"], base={"code": 3, "action": "car"}, constants=True)
    assert_fit(fit, price=LONG["price"], **levels, **constants)


def test_a_persons_columns_give_the_constants_slopes():
    age = 20 + LONG["state"] % 7
    constants = {f"action={x}": LONG["action"] == x for x in ("car", "rail")}
    slopes = {f"{name}:age": x * age for name, x in constants.items()}
    assert_fit(fitted(PRICED.assign(age=age), covariate=["age"]), price=LONG["price"], **constants, **slopes)


def test_an_opt_out_may_be_blank_or_have_no_rows_and_without_one_an_occasion_is_skipped():
    columns = {"price": NONE["price"].fillna(0), "action=rail": LONG["action"] == "rail"}
    for table in (NONE, NONE.dropna(), wide(NONE).drop(columns="price.rail")):
        assert_fit(fitted(table, opt_out="rail"), **columns)
    skipped = (LONG["chosen"] * (LONG["action"] == "rail")).sum()
    fit = fitted(NONE.dropna())
    assert f"Skipped {skipped} occasions" in fit.text and fit.summary["decisions"] == SIZE - skipped


def test_ranks_counts_and_weights_match_their_likelihoods():
    price, rank = (x.to_numpy().reshape(SIZE, 3) for x in (LONG["price"], RANK))
    ordered = np.take_along_axis(price, rank.argsort(axis=1), 1)
    best = minimize(
        lambda w: -sum(np.sum(w * ordered[:, j] - logsumexp(w * ordered[:, j:], axis=1)) for j in (0, 1)),
        [0.0],
    )
    for table in (FORMS["ranks"][0], PRICED.drop(columns="chosen").assign(rank=RANK)):
        assert fitted(table).summary["log_likelihood"] == pytest.approx(-best.fun)
    assert estimates(fitted(FORMS["counts"][0]))["price"] == pytest.approx(
        logit(price[..., None], 4 - rank)[0], abs=1e-5
    )
    weight = FORMS["weights"][0]["w"].to_numpy().reshape(SIZE, 3) * (rank == 1)
    fit, (slope,) = fitted(FORMS["weights"][0], **FORMS["weights"][1]), logit(price[..., None], weight)
    p = np.exp(log_softmax(slope * price, axis=1))
    gap = price - np.sum(p * price, axis=1, keepdims=True)
    error = np.sqrt(np.sum((weight * gap) ** 2)) / np.sum(weight.sum(axis=1, keepdims=True) * p * gap**2)
    np.testing.assert_allclose(fit.weights[["mean", "sd"]], [[slope, error]], atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_saved_scored_and_predicted_by_its_own_coding(form, quick_fits):
    table, keys = FORMS[form]
    irlx.save(fit := irlx.fit(choices=table, holdout=table, **keys), "fit")
    assert fit.converged and (form == "counts" or not fit.failed_checks)
    assert fit.summary["holdout_log_likelihood"] == pytest.approx(fit.summary["log_likelihood"], abs=0.5)
    menus = table.drop(columns=["chosen", "rank"], errors="ignore")
    again = (
        irlx.load("fit").predict(choices=menus, columns=keys.get("columns"))
        if form != "counts"
        else fit.predict()
    )
    np.testing.assert_allclose(again.changes["mean"], 0, atol=1e-9)
    assert len(fit.simulate())


def test_later_menus_may_lack_levels_but_have_no_new_ones():
    fit = fitted(LONG, constants=True)
    menu = pd.DataFrame({"state": 1, "action": ["car", "rail"], "price": 0, "brand": ["red", "grey"]})
    w, found = estimates(fit), fit.predict(choices=menu).policy["mean"]
    assert np.log(found[0] / found[1]) == pytest.approx(
        w["action=car"] + w["brand=red"] - w["action=rail"] - w["brand=grey"]
    )
    with pytest.raises(irlx.InputError, match="no weight for the brand 'green'"):
        fit.predict(choices=menu.assign(brand="green"))


def test_the_answer_says_when_constants_are_missing():
    table = PRICED.assign(chosen=np.where(PRICED["state"] % 2, PRICED["action"] == "car", PRICED["chosen"]))
    assert (
        "'car' is chosen more often" in fitted(table).text
        and "constants" not in fitted(table, constants=True).failed_checks
    )


def test_stata_and_spss_files_come_with_their_labels_and_r_files_with_a_way_out():
    LONG.astype({"brand": "category", "price": "float32"}).to_stata("trips.dta", write_index=False)
    labels = {"brand": {1: "blue", 2: "grey", 3: "red"}}
    coded = LONG.assign(brand=LONG["brand"].map({x: code for code, x in labels["brand"].items()}))
    pyreadstat.write_sav(coded, "trips.sav", variable_value_labels=labels)
    for path in ("trips.dta", "trips.sav"):
        assert estimates(fitted(path)) == pytest.approx(estimates(fitted(LONG)))
    for name, says in (
        ("x.rds", "R's own format.*write.csv"),
        ("x.dta", "as a Stata file"),
        ("x.sav", "as an SPSS file"),
    ):
        with pytest.raises(irlx.InputError, match=says):
            fitted(write(b"\x1f\x8b no table", name))


RANKED = PRICED.drop(columns="chosen")
REFUSED = [
    (PRICED.assign(note=[f"trip {i} was fine" for i in range(3 * SIZE)]), {}, "'note'.*240 different values"),
    (PRICED.assign(fare=["$1.50", "$2", "$3"] * SIZE), {}, "fare.*number with a unit"),
    (PRICED.assign(fare=["1", "free", "none"] * SIZE), {}, "fare mixes numbers and text"),
    (PRICED.rename(columns={"action": "alt"}), {}, "'alt' looks like the options' labels"),
    (RANKED.assign(rank=RANK.replace(3, 4).replace(2, 3)), {}, "ranks of state '1' have a gap"),
    (RANKED.assign(rank=RANK.clip(upper=2)), {}, "two options with the rank 2"),
    (RANKED.assign(rank=RANK - 1), {}, "Ranks are 1, 2, 3"),
    (PRICED.assign(w=PRICED["state"] - 3), {"columns": {"weight": "w"}}, "w is -2.*negative"),
    (PRICED.assign(w=RANK), {"columns": {"weight": "w"}}, "w differs between the rows"),
    (PRICED.assign(weight=PRICED["state"]), {}, "--column weight=weight"),
    (pd.DataFrame({"chosen": [1, 2], "x_1": 1, "x_2": 2, "1_y": 3, "2_y": 5}), {}, "paired in two ways"),
    (pd.DataFrame({"chosen": [*"ab"], "a.a": 1, "a.b": 2, "b.a": 3, "b.b": 5}), {}, "paired in two ways"),
    (wide(PRICED).assign(price_bus=1), {}, "both 'price.bus' and 'price_bus'"),
    (wide(PRICED).replace("rail", "train"), {}, "'train' was chosen, but no column.*'price_train'"),
    (
        pd.DataFrame({"chosen": [0, 1], "sum_now": 1, "sum_later": 2}),
        {},
        "now, later, but 'chosen' holds 0, 1",
    ),
    (wide(PRICED).assign(age=30, income=2), {}, "'age'.*'income'.*--covariate"),
    (PRICED, {"opt_out": "rial"}, "no such option.*'rail'"),
    (PRICED, {"base": {"action": "car"}}, "it needs --constants"),
    (LONG, {"base": {"brand": "rde"}}, "nearest is 'red'"),
    (PRICED, {"category": ["brand"]}, "--category brand would be ignored"),
    (PRICED, {"covariate": ["age"]}, "--covariate age"),
]


@pytest.mark.parametrize(("table", "keys", "says"), REFUSED, ids=[case[2] for case in REFUSED])
def test_bad_tables_are_refused_by_their_cause(table, keys, says):
    with pytest.raises(irlx.InputError, match=says):
        fitted(write(table.to_csv(index=False)), **keys)


@pytest.mark.rendered
def test_levels_stay_text_and_letters_that_the_font_lacks_are_named(caplog):
    table = LONG.assign(brand=LONG["brand"].map({"blue": "a", "grey": "$\\frac{$", "red": "\u8d64"})).rename(
        columns={"price": "=cost"}
    )
    irlx.save(fitted(table), "fit")
    assert "'=cost" in Path("fit/weights.csv").read_text(encoding="utf-8")
    assert "The font lacks \u8d64" in caplog.text


def command(folder, options):
    """On the files of a folder of real data, which {} stands for."""
    irlx_command("fit --out fit --overwrite", *(word.format(folder) for word in options.split()))
    return irlx.load("fit")


HEATING = "--choices {}/heating.csv --column state=idcase --column chosen=depvar" + "".join(
    f" --ignore {name}" for name in ("income", "agehed", "rooms", "region")
)
TRANSPORT = (
    "--choices {}/transport.csv --column state=chid --column action=mode --column chosen=choice --ignore id"
)
GAMES = "--choices {}/games.csv --column state=chid --column action=platform --column rank=ch"
GAMES += " --constants --base action=PC"
SURVEYS = {  # the log-likelihoods and estimates of the folder's README
    "--choices {}/yogurt.csv --column state=obsID --column action=alt --column chosen=choice --ignore id": (
        -2656.888,
        {"price": -0.36658, "feat": 0.49143, "brand=hiland": -3.7156, "brand=weight": -0.64118},
    ),
    HEATING: (-1095.237, {"ic": -0.0062319, "oc": -0.0045801}),
    f"{HEATING} --constants --base action=hp": (
        -1008.229,
        {"ic": -0.0015332, "action=gc": 1.7110, "action=er": 1.8534},
    ),
    f"{TRANSPORT} --ignore weight": (-1716.047, {"cost": -0.0085292, "risk": -0.11536}),
    f"{TRANSPORT} --column weight=weight": (-1618.374, {"cost": -0.0095409, "risk": -0.093908}),
    f"{GAMES} --ignore age --ignore hours": (
        -532.811,
        {"own": 0.96561, "action=Xbox": 0.85742, "action=GameBoy": -0.6174},
    ),
    f"{GAMES} --covariate age --covariate hours": (-516.552, {"own": 0.96337, "action=Xbox:hours": -0.17301}),
}


@pytest.mark.parametrize("options", SURVEYS)
def test_published_surveys_come_from_one_command(options, quick_fits):
    folder, (log_likelihood, expected) = real_data("surveys"), SURVEYS[options]
    fit = command(folder, f"{options} method=maxent")
    assert fit.summary["log_likelihood"] == pytest.approx(log_likelihood, abs=1e-3)
    assert {name: estimates(fit)[name] for name in expected} == pytest.approx(expected, rel=2e-4)
    assert command(folder, options).converged


CASES = {
    "--choices {}/wide/choices.csv --column chosen=choice": {"price": -0.402},
    "--choices {}/no_action_column/choices.csv": {"price": -0.402},
    "--choices {}/stata/choices.dta": {"price": -0.402},
    "--choices {}/categories/choices.csv": {"price": -0.515, "brand=red": 1.148},
    "--choices {}/opt_out/blank.csv --opt-out 3": {"price": -0.190, "action=3": -0.451},
    "--choices {}/opt_out/no_row.csv --opt-out none": {"price": -0.190, "action=none": -0.451},
    "--choices {}/skipped_task/choices.csv": {"price": -0.194},
    "--choices {}/weights/choices.csv --column weight=weight": {"price": -0.538},
    "--choices {}/ranking/choices.csv": {"price": -0.427},
}


@pytest.mark.parametrize("options", CASES)
def test_reported_cases(options):
    assert estimates(command(real_data("../cases"), f"{options} method=maxent")) == pytest.approx(
        CASES[options], abs=6e-4
    )


def test_reported_cases_of_subjects(quick_fits):
    cases, people = real_data("../cases"), "--choices {{}}/{0}/choices.csv --subjects {{}}/{0}/people.csv"
    assert command(cases, people.format("ids_001") + " --not-missing 99").summary["subjects"] == 20
    fit = command(cases, people.format("missing_covariate") + " --drop-incomplete")
    assert "Left out 2 of the 20 subjects" in fit.text
    assert fit.population.set_index("term")["mean"]["age"] == pytest.approx(0.063, abs=0.015)
    command(cases, "--choices {}/predict_known/choices.csv")
    irlx_command("predict fit --out new --choices", str(cases / "predict_known/new.csv"))
    chances = read("new/policy.csv").query("action == 'a'").set_index("state")["mean"].to_dict()
    assert chances == pytest.approx({"20: 1": 0.80, "17: 1": 0.10}, abs=0.05)

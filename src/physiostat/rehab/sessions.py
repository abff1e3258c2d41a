"""What is known of each session as a whole: its place in the patient's course, and the patient."""

import polars as pl

from physiostat.errors import InputError, check_choice, check_range
from physiostat.rehab.columns import GPPAQ_LEVELS

SESSION = ("patient", "session")
_LASTING = ("weight_kg", "age_y", "height_cm", "gppaq")


def gppaq_score(text: str) -> float:
    """The questionnaire's category as 1 (inactive) to 4 (active)."""
    words = " ".join(text.casefold().replace("_", " ").split()).removesuffix(".0")
    scores = GPPAQ_LEVELS | {str(score): score for score in GPPAQ_LEVELS.values()}
    check_choice("gppaq", words, scores)
    return float(scores[words])


def describe_sessions(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each session, with one value of each characteristic, in each patient's order.

    `first_row` is where the session first appears in `rows`, and `group` numbers the patients.
    """
    scores = {text: gppaq_score(text) for text in rows["gppaq"].unique().drop_nulls()}
    implied = pl.when(pl.col("vo2_per_kg") > 0).then(pl.col("vo2_ml_min") / pl.col("vo2_per_kg"))
    sessions = (
        rows.with_columns(
            pl.col("gppaq").replace_strict(scores, default=None, return_dtype=pl.Float64),
            implied_kg=implied,
        )
        .group_by("first_row", maintain_order=True)
        .agg(
            pl.col(*SESSION, "file", "dated").first(),
            pl.col(*_LASTING, "sofa", "implied_kg").median(),
            pl.col("quality").drop_nulls().first(),
            last_file=pl.col("file").last(),
            start_s=pl.col("time_s").min(),
        )
        .with_columns(
            pl.col("quality").str.to_lowercase(),
            *(pl.col(n).fill_null(pl.col(n).median().over("patient")) for n in _LASTING),
            # By name, 9 before 10, so that the order of the rows changes no result.
            group=pl.struct(pl.col("patient").str.len_chars().alias("size"), "patient").rank(
                "dense"
            )
            - 1,
        )
    )
    shared = sessions.drop_nulls(SESSION).filter(pl.col("file") != pl.col("last_file"))
    if len(shared):
        raise InputError(
            f"Session {shared['session'][0]!r} of patient {shared['patient'][0]!r} is in more "
            "than one file. Give each file once, and each session its own name."
        )
    nameless = sessions.filter(pl.any_horizontal(pl.col(SESSION).is_null()))
    return pl.concat([_in_order(sessions.drop_nulls(SESSION)), nameless], how="diagonal")


def _in_order(sessions: pl.DataFrame) -> pl.DataFrame:
    """By date; failing that, by the one number that tells their names apart; else as they came.

    Dates in different files are not compared, as a file of one day may not show which of its
    numbers is the month.
    """

    def alike(value: pl.Expr) -> pl.Expr:
        return value.n_unique().over("group") == 1

    name = pl.col("session")
    dated = pl.col("dated") & alike(pl.col("file"))
    numbers = name.str.extract_all(r"[0-9]+").list.eval(pl.element().cast(pl.Float64))
    places = range(sessions.select(numbers.list.len().max()).item() or 0)
    parts = [numbers.list.get(place, null_on_oob=True) for place in places]
    differing = pl.sum_horizontal(0, *(~alike(part) for part in parts))
    numbered = alike(name.str.replace_all(r"[0-9]+", "0")) & (differing == 1)
    number = pl.coalesce(*(pl.when(~alike(part)).then(part) for part in parts), 0.0)
    return sessions.with_columns(
        ordered_by=pl.when(dated)
        .then(pl.lit("their dates"))
        .when(numbered)
        .then(pl.lit("the numbers in their names"))
        .otherwise(pl.lit("their order in the input"))
    ).sort("group", pl.when(dated).then("start_s").when(numbered).then(number), "first_row")


def with_weights(
    sessions: pl.DataFrame, weight_kg: float | None, needed: bool
) -> tuple[pl.DataFrame, list[str]]:
    """Weight from the option, the file or VO2 per kg; then BMI."""
    notes, weight = [], pl.col("weight_kg")
    if weight_kg is not None:
        check_range("weight_kg", weight_kg, 20, 400)
        named = sessions.drop_nulls("patient")
        alone = named["group"].n_unique() == 1
        if not alone and named.filter(weight.is_null())["group"].n_unique() != 1:
            raise InputError(
                "--weight is one patient's weight, but there are several patients, and not exactly "
                "one of them lacks a weight. Put the weights in a weight_kg column."
            )
        given = pl.lit(float(weight_kg))
        sessions = sessions.with_columns(weight_kg=given if alone else weight.fill_null(given))
    derivable = weight.is_null() & pl.col("implied_kg").is_between(20, 400)
    if derived := len(sessions.filter(derivable)):
        notes.append(f"In {derived} session(s), weight was worked out from VO2 and VO2 per kg.")
    sessions = sessions.with_columns(
        weight_kg=pl.when(derivable).then("implied_kg").otherwise(weight)
    )
    lacking = sessions.filter(weight.is_null()).drop_nulls(SESSION)
    if needed and len(lacking):
        raise InputError(
            f"Patient {lacking['patient'][0]!r} has no weight, which VO2 per kg needs. Add a "
            "weight_kg column, or give --weight KG."
        )
    return sessions.with_columns(bmi_kg_m2=weight / (pl.col("height_cm") / 100) ** 2), notes

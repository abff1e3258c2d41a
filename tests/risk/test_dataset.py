import numpy as np
import polars as pl
import pytest

from physiostat import InputError
from physiostat.risk.dataset import read_dataset
from physiostat.risk.study import Study

ROW = pl.int_range(pl.len())


def read(table, categorical=(), **study):
    return read_dataset(
        table, Study(**{"outcome": "died", "site": "site"} | study), {}, categorical
    )


def features(data):
    return {feature.name: feature for feature in data.features}


def test_a_site_in_two_letter_cases_is_one_site(make_table):
    mixed = pl.when(ROW % 2 == 0).then(pl.col("site").str.to_lowercase()).otherwise("site")
    assert read(make_table().with_columns(mixed)).site_names == ("A", "B", "C")


@pytest.mark.parametrize("name", ["Died", "SITE"])
def test_the_outcome_or_site_under_another_spelling_is_no_feature(make_table, name):
    with pytest.raises(InputError, match="can serve only once"):
        read(make_table(), features={"a": {}, name: {}})


def test_a_serial_number_is_no_feature_whatever_its_name(make_table):
    table = make_table().with_columns(encounter=7_100_000 + ROW, platelets=100 + ROW % 300)
    assert set(features(read(table))) == {"a", "b", "noise", "ward", "platelets"}
    assert "encounter" in features(read(table, features={"encounter": {}}))


@pytest.mark.parametrize("study", [{}, {"features": {"a": {}}}])
@pytest.mark.parametrize(
    ("identifier", "patients"),
    [(ROW // 6 * 3 + ROW % 3, 225), (ROW // 6, 225), (ROW // 3, 450), (ROW % 449, 449)],
    ids=["repeat stays", "numbered by each site", "and no repeats", "one transfer"],
)
def test_repeating_patients_are_found_unasked(make_table, study, identifier, patients):
    data = read(make_table().with_columns(identifier.alias("Patient ID")), **study)
    assert len(np.unique(data.sample.patient)) == patients
    assert bool(data.study.patient) == (patients < 450)


def test_a_level_that_few_patients_have_is_not_kept(make_table):
    often = pl.when(ROW < 15)
    table = make_table().with_columns(
        person=often.then(0).otherwise(ROW),
        ward=often.then(pl.lit("14 Elm Road")).otherwise("ward"),
    )
    assert features(read(table, patient="person"))["ward"].levels == ("x", "y", "z")


def test_codes_among_numbers(make_table):
    table = make_table().with_columns(
        a=pl.when(ROW % 20 == 0).then(-999).otherwise("a"),
        asa=pl.when(ROW % 20 == 0).then(pl.lit("3E")).otherwise(ROW % 3 + 1),
    )
    found = features(read(table, ["asa"]))
    assert found["a"].missing_codes == (-999,)
    assert found["asa"].levels == ("1", "2", "3", "3E")


def test_several_values_that_count_as_no_event_are_named(make_table):
    status = (ROW % 3).replace_strict({0: "Alive", 1: "Expired", 2: "Unknown"})
    data = read(make_table().with_columns(died=status), event=["expired"])
    assert "died: these count as no event: 'Alive', 'Unknown'." in data.provenance.notes


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"ward": {"levels": ["1", "2", "3"]}}, "the model knows 1 and 2 and 3"),
        ({"a": {"range": [1, 60], "missing_codes": [0]}}, "most values are outside 1 to 60"),
    ],
)
def test_a_column_unlike_its_declaration_is_refused(make_table, declared, message):
    with pytest.raises(InputError, match=message):
        read(make_table(), features=declared)

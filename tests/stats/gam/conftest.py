import polars as pl
import pytest


@pytest.fixture(scope="session")
def columns_of(shared):
    """A reference table as a dict of arrays."""

    def read(path):
        return {c.name: c.to_numpy() for c in pl.read_csv(shared / path, infer_schema_length=None)}

    return read

"""A number as someone typed it. A browser's own number field would read 2,5 as 25."""

import polars as pl

from physiostat.errors import InputError
from physiostat.io.numbers import clean_text, parse_numbers


def typed_number(label: str, text: str) -> float | None:
    """With a decimal point or a decimal comma. None if the field is as good as blank."""
    cell = clean_text(pl.Series([text]))
    if cell[0] is None:
        return None
    try:
        number = parse_numbers(cell, None)[0]
    except InputError:
        raise InputError(
            f"{label} is {text!r}, which may have a decimal comma or a thousands comma. "
            "Write it with a decimal point, or with no mark."
        ) from None
    if number is None:
        raise InputError(f"{label} is {text!r}; it must be a number, or blank.")
    return number

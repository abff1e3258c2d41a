"""Numbers as people and spreadsheets write them."""

import polars as pl

from physiostat.errors import InputError

MISSING = frozenset(
    ["", "na", "n/a", "nan", "null", "?", ".", "-", "--", "---", "----", "–", "—", "#n/a", "<na>"]
)
_MAY_NEED_CLEANING = r"[^ -~]|^$|^ | $|^[-?.#<Nn][-/A-Za-z>]{0,3}$"
_TRUE = ["1", "1.0", "1,0", "true", "t", "yes", "y"]
_FALSE = ["0", "0.0", "0,0", "false", "f", "no", "n"]
# One separator before exactly three digits may be a decimal mark or a thousands mark.
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED = {
    ".": r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$",
    ",": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$",
}
_DECIMAL = {".": r"^[-+]?\d*\.\d+([eE][-+]?\d+)?$", ",": r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"}


def clean_text(cells: pl.Series) -> pl.Series:
    """Text without stray spaces, and null where it spells a missing value."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        if (cells == cells.round()).all() and (cells.abs() < 2**53).all():
            cells = cells.cast(pl.Int64)
    text = cells.cast(pl.String)
    # Most cells need nothing, and one search for those that may is far quicker than mending all.
    suspect = text.str.contains(_MAY_NEED_CLEANING).fill_null(False)
    if not suspect.any():
        return text
    mended = text.filter(suspect).str.normalize("NFC").str.strip_chars()
    mended = mended.str.strip_chars("\u200b\ufeff")
    mended = mended.set(mended.str.to_lowercase().is_in(MISSING), None)
    return text.clone().scatter(suspect.arg_true(), mended)


def decimal_mark(text: pl.Series) -> str | None:
    """The decimal mark that most of these cells show beyond doubt, if any do."""
    telling = text.filter(~text.str.contains(_EITHER))
    votes = {
        mark: (telling.str.contains(_DECIMAL[mark]) | telling.str.contains(_GROUPED[mark])).sum()
        for mark in ".,"
    }
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def parse_numbers(text: pl.Series, file_mark: str | None, bounds: bool = False) -> pl.Series:
    """Floats from cleaned text, null where a cell is no finite number.

    `file_mark` is the decimal mark of the rest of the file; it settles cells such as 1,234.
    """
    plain = text.cast(pl.Float64, strict=False)
    odd = (plain.is_null() & text.is_not_null()).arg_true()
    few = file_mark != "," and 0 < len(odd) < len(text) / 2
    # With no sign of a decimal comma in them, a few odd cells cannot change how the rest read.
    if few and not text[odd].str.contains(r",|\..*\.").any():
        return finite(plain.scatter(odd, parse_numbers(text[odd], file_mark, bounds)))
    if len(odd) or file_mark == ",":
        text = text.str.normalize("NFKC").str.replace(r"^[−–]", "-")
        text = text.str.replace(r"^\(([\d.,]+)\)$", "-$1").str.replace(r"^([\d.,]+)-$", "-$1")
        if bounds:
            text = text.str.replace(r"^[<>≤≥]=?\s*", "")
        spaced = text.str.contains(r"^[-+]?\d{1,3}([ '’]\d{3})+([.,]\d*)?$")
        text = text.str.replace_all(r"[ '’]", "").zip_with(spaced.fill_null(False), text)
        mark = decimal_mark(text) or file_mark
        doubtful = text.filter(text.str.contains(_EITHER) & text.str.contains(",", literal=True))
        if mark is None and len(doubtful):
            raise InputError(
                f"{doubtful[0]!r} may have a decimal comma or a thousands comma, and nothing else "
                "in the file settles it. "
                "Save the file without thousands marks, with decimal points."
            )
        mark = mark or "."
        grouped = text.str.contains(_GROUPED[mark]).fill_null(False)
        ungrouped = text.str.replace_all("," if mark == "." else ".", "", literal=True)
        text = ungrouped.zip_with(grouped, text).str.replace(",", ".", literal=True)
        plain = text.cast(pl.Float64, strict=False)
    return finite(plain)


def finite(numbers: pl.Series) -> pl.Series:
    usable = numbers.is_finite()
    return numbers if usable.all() else numbers.set(~usable.fill_null(True), None)


def parse_flags(text: pl.Series) -> pl.Series:
    """1 for yes or true, 0 for no or false, null for anything else."""
    meanings = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0)
    return text.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Float64)

"""How much input physiostat takes. docs/inputs.md lists these."""

from physiostat.errors import InputError

MAX_BYTES = 2 * 1024**3
MAX_WORKBOOK_BYTES = 512 * 1024**2
MAX_SHEET_CELLS = 50_000_000
MAX_CELLS = 300_000_000
MAX_SAMPLES = 150_000_000
MAX_COLUMNS = 2_000
HEADER_SEARCH_ROWS = 300


def check_limit(what: str, count: int, limit: int, advice: str = "") -> None:
    """Refuse `count` of `what` when it is past `limit`."""
    if count > limit:
        raise InputError(f"Too many {what}: {count:,}; the limit is {limit:,}. {advice}".strip())

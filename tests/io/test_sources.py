import numpy as np
import pytest
import xlsxwriter

from physiostat.errors import InputError
from physiostat.io import delimited
from physiostat.io.columns import Column
from physiostat.io.tables import read_table

A, B = Column("a"), Column("b")


@pytest.mark.parametrize("quote", ["", '"'])
def test_blocks_of_an_untidy_file_keep_their_line_numbers(tmp_path, monkeypatch, quote):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 50)
    monkeypatch.setattr(delimited, "_BULK_BYTES", 20)
    rows = [f"{quote}{i}{quote},{i / 4},x\n" + "\n" * (i % 3) for i in range(200)]
    (path := tmp_path / "t.csv").write_text("Title\na,b,c\n" + "".join(rows) + "End of export")
    table = read_table(path, [A, B])
    assert table.frame["b"].to_list() == list(np.arange(200) / 4)
    assert table.provenance.left_out == {"a line of text, not data": 1}
    path.write_text(path.read_text().replace("37.5,", "37,5,"))
    with pytest.raises(InputError, match="line 303 has 4 cells"):
        read_table(path, [A, B])


def workbook(path, rows, stray=None):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        sheet.write_blank("XFD1048575", None, book.add_format({"bold": True}))
        if stray:
            sheet.write(stray, "x")
    return path


def test_a_row_with_none_of_the_chosen_values_stays_a_row(tmp_path, monkeypatch):
    rows = [["a", "b", "site", "died"], [1, 2, "A", 0], ["", "", "B", 1], [3, 4, "A", 0]]
    (path := tmp_path / "t.csv").write_text("".join(",".join(map(str, r)) + "\n" for r in rows))
    monkeypatch.setattr(delimited, "_BULK_BYTES", 20)
    for source in (path, workbook(tmp_path / "t.xlsx", rows)):
        assert read_table(source, [A, B], incomplete="keep").frame["b"].to_list() == [2, None, 4]
        assert read_table(source, [A, B]).provenance.left_out == {"a missing": 1}


def test_a_far_off_cell_is_refused_before_the_sheet_is_read(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["a", "b"], [1, 2]], stray="XFA900000")
    with pytest.raises(InputError, match="reaches to XFA900000"):
        read_table(path, [A, B])

import openpyxl
import pytest

from moosearch.errors import InputError
from moosearch.inputs import workbooks
from moosearch.inputs.tables import read_table


@pytest.fixture
def book(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the runs"])
    sheet = book.create_sheet("Results")
    for row in (["March"], [], ["Name", "Size", "Remark"], ["a, b", 1.234, "0,5"], ["007", 2000]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


def test_the_sheet_with_the_columns_is_read(book):
    table = read_table(book, ["name", "size"])
    assert (table.texts("name"), table.numbers("size")) == (["a, b", "007"], [1.234, 2000])
    assert table.place(1).endswith('sheet "Results", line 5')
    with pytest.raises(InputError, match=r'"Results": no column "sise"\. Did you mean "Size"'):
        read_table(book, ["name", "sise"])


def test_a_damaged_or_huge_workbook_is_refused(book, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="unpacks to more"):
        patch.setattr(workbooks, "MAX_UNPACKED_BYTES", 100)
        read_table(book)
    book.write_bytes(book.read_bytes()[:-30])
    with pytest.raises(InputError, match="not a readable workbook"):
        read_table(book)

"""Excel and OpenDocument workbooks: the one visible sheet that has a header."""

import re
import zipfile
from collections.abc import Collection
from datetime import datetime, time
from typing import Any, BinaryIO

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from rlaif_core.errors import InputError
from rlaif_core.reading import limits
from rlaif_core.reading.grids import TOP, Line, filled, find_header, grid_rows, no_header
from rlaif_core.reading.rows import Placed

_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</c>)')


def workbook_rows(file: BinaryIO, name: str, known: Collection[str]) -> Placed:
    try:
        if zipfile.is_zipfile(file):
            _check_unpacked(zipfile.ZipFile(file), name)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheets = {
            sheet.name: _lines(book.get_sheet_by_name(sheet.name, load_merged_cells=False))
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        }
    except (CalamineError, zipfile.BadZipFile, RuntimeError) as error:  # the last for a zip that zipfile cannot open
        raise InputError(f"Cannot read {name} as a workbook: {error}. Save it as .xlsx, with no password.") from None
    headers = {sheet: header for sheet, lines in sheets.items() if (header := find_header(lines[:TOP], known))}
    if len(headers) > 1:
        raise InputError(f"{name} has data in the sheets {', '.join(headers)}. Hide all but one, or join them.")
    for sheet, header in headers.items():
        return grid_rows(header, sheets[sheet], name, f"sheet {sheet}, row")
    if longest := max(sheets.values(), key=len, default=None):
        raise no_header(name, longest[0][1])
    return iter(())


def _check_unpacked(archive: zipfile.ZipFile, name: str) -> None:
    """calamine holds a sheet as a full rectangle, so one stray cell far away could take all memory."""
    limits.check_size(f"{name}, once unpacked,", sum(part.file_size for part in archive.infolist()))
    for part in archive.namelist():
        if part.startswith("xl/worksheets/") and (cells := _FILLED_CELL.findall(archive.read(part))):
            letters = max({letters for letters, _ in cells}, key=lambda letters: (len(letters), letters))
            columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
            if columns * (rows := int(cells[-1][1])) > limits.CELLS:
                raise InputError(
                    f"{name} has a sheet that reaches column {letters.decode()} and row {rows}, which is over the "
                    f"limit of {limits.CELLS:,} cells. Delete the stray cells."
                )


def _lines(sheet: Any) -> list[Line]:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [(number, list(map(_shown, cells))) for number, cells in enumerate(rows, 1) if filled(cells)]


def _shown(cell: object) -> object:
    """A cell as text. An error such as #NAME? stays what it is, and is refused where text is needed."""
    match cell:
        case str():
            return cell.replace("\r\n", "\n")
        case bool():
            return str(cell).upper()
        case int() | float():
            return f"{cell:.15g}"
        case datetime() if cell.time() == time():
            return str(cell.date())
    return cell if isinstance(cell, CellError) else str(cell)

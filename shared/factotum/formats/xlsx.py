"""The Excel writer. It streams a workbook's parts into a zip, and so needs no temporary disk."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, ClassVar, cast
from xml.sax.saxutils import quoteattr

from xlsxwriter.utility import xl_rowcol_to_cell

from factotum.contracts.format import Form, Format, StoredColumn, TextOptions
from factotum.formats.xlsx_cells import NUMBER_FORMATS, is_longer_than, past_excel_limit, render_rows
from factotum.table.table import Table

MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
_LONGEST_HEADER = 4 * 1024 * 1024
_LONGEST_PLAIN_PART = 2_000_000_000  # a longer part needs Zip64, which some readers lack
_DEFLATE_LEVEL = 2  # compressing is most of the work, and higher levels gain little
_FIRST_OWN_FORMAT = 164
_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONSHIPS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_CONTENT = "application/vnd.openxmlformats-officedocument.spreadsheetml"


class Xlsx(Format):
    """Writes a table as a workbook with one sheet."""

    name: ClassVar[str] = "xlsx"
    content_type: ClassVar[str] = f"{_CONTENT}.sheet"
    form: ClassVar[Form] = Form.TABLE
    is_compressed: ClassVar[bool] = True

    def check_rows(self, count: int) -> None:
        if count > MAX_ROWS:
            raise past_excel_limit(f"there are more than {MAX_ROWS:,} rows")

    def write_table(self, table: Table) -> None:
        if len(table.columns) > MAX_COLUMNS:
            raise past_excel_limit(f"there are more than {MAX_COLUMNS:,} columns")
        _write_workbook(cast("IO[bytes]", self.file), {"Sheet1": table})

    @classmethod
    def columns_in(cls, file: IO[bytes], options: TextOptions) -> list[StoredColumn]:
        from factotum.formats.readers.workbook import first_row  # only a series of files needs calamine

        return [StoredColumn(name) for name in first_row(file)]

    @classmethod
    def holds_rows(cls, content: bytes, options: TextOptions) -> bool:
        if not zipfile.is_zipfile(io.BytesIO(content)):
            raise ValueError("not a workbook")
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            sheets = [name for name in book.namelist() if name.startswith("xl/worksheets/")]
            return any(book.open(name).read(_LONGEST_HEADER).count(b"<row ") > 1 for name in sheets)


def _write_workbook(file: IO[bytes], sheets: Mapping[str, Table]) -> None:
    """Write each table on a sheet of that name."""
    parts = [f"worksheets/sheet{number}.xml" for number in range(1, len(sheets) + 1)]
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=_DEFLATE_LEVEL) as book:
        for name, xml in _describe_workbook(sheets, parts).items():
            with book.open(name, "w") as part:
                part.write((_XML + xml).encode())
        for name, table in zip(parts, sheets.values(), strict=True):
            with book.open(f"xl/{name}", "w", force_zip64=is_longer_than(table, _LONGEST_PLAIN_PART)) as part:
                part.writelines(_render_sheet(table))


def _render_sheet(table: Table) -> Iterator[bytes]:
    last_cell = xl_rowcol_to_cell(table.rows, len(table.columns) - 1) if table.columns else "A1"
    view = '<sheetViews><sheetView workbookViewId="0"/></sheetViews>'
    yield f'{_XML}<worksheet {_MAIN}><dimension ref="A1:{last_cell}"/>{view}<sheetData>'.encode()
    yield from render_rows(table)
    yield b"</sheetData></worksheet>"


def _describe_workbook(sheet_names: Iterable[str], sheet_parts: list[str]) -> dict[str, str]:
    """Return the XML of every part but the sheets, by the part's name."""
    kinds = dict.fromkeys(sheet_parts, "worksheet") | {"styles.xml": "styles"}
    types = "".join(
        f'<Override PartName="/xl/{part}" ContentType="{_CONTENT}.{kind}+xml"/>'
        for part, kind in ({"workbook.xml": "sheet.main"} | kinds).items()
    )
    sheets = "".join(
        f'<sheet name={quoteattr(name)} sheetId="{number}" r:id="rId{number}"/>'
        for number, name in enumerate(sheet_names, 1)
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{types}</Types>',
        "_rels/.rels": _render_relationships({"xl/workbook.xml": "officeDocument"}),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONSHIPS}">'
        f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _render_relationships(kinds),
        "xl/styles.xml": _render_styles(),
    }


def _render_relationships(kinds: Mapping[str, str]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONSHIPS}/{kind}" Target="{part}"/>'
        for number, (part, kind) in enumerate(kinds.items(), 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def _render_styles() -> str:
    """Render one style for each number format. Excel needs the rest, even though no cell uses it."""
    own = dict(enumerate(NUMBER_FORMATS[1:], _FIRST_OWN_FORMAT))
    formats = "".join(f'<numFmt numFmtId="{number}" formatCode="{code}"/>' for number, code in own.items())
    plain = 'fontId="0" fillId="0" borderId="0"'
    styles = "".join(f'<xf numFmtId="{number}" {plain} xfId="0" applyNumberFormat="1"/>' for number in (0, *own))
    fills = "".join(f'<fill><patternFill patternType="{pattern}"/></fill>' for pattern in ("none", "gray125"))
    return (
        f'<styleSheet {_MAIN}><numFmts count="{len(own)}">{formats}</numFmts>'
        '<fonts count="1"><font><sz val="11"/><name val="Calibri"/><family val="2"/></font></fonts>'
        f'<fills count="2">{fills}</fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        f'<cellStyleXfs count="1"><xf numFmtId="0" {plain}/></cellStyleXfs>'
        f'<cellXfs count="{len(NUMBER_FORMATS)}">{styles}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    )

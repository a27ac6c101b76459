"""One small table, saved in many ways."""

import datetime
import io
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from shapedsl.model.checked import DEFAULT_TABLE, TableOption, TableSource
from shapedsl.tables import resolve

X = [-1250.5, -3.0, 0.25, 400.0, 1234.5, 20000.75]
Y = [1.5, 2.0, 2.25, 4.125, 4.0, 9.5]


def opened(path, **options):
    listed = {name: own if isinstance(own, list) else [own] for name, own in options.items()}
    written = tuple(TableOption(name, value) for name, own in listed.items() for value in own)
    return resolve([TableSource(DEFAULT_TABLE, str(path), None, written)], None, Path())["data"]


def text(row="{x},{y}", header="x,y", above=(), below=(), spell=str, end="\n"):
    pairs = enumerate(zip(X, Y, strict=True), 1)
    rows = [row.format(x=spell(x), y=spell(y), n=n) for n, (x, y) in pairs]
    return end.join([*above, *[header] * (header is not None), *rows, *below, ""])


def grouped(thousands, decimal):
    return lambda value: f"{value:,}".translate({ord(","): thousands, ord("."): decimal})


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def merged(rows, *ranges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def ods(rows, *ranges):
    """The same sheet in the OpenDocument format, after a sheet of notes with a merged cell."""
    spans = [openpyxl.utils.range_boundaries(cells) for cells in ranges]

    def cell(value, row, column):
        more = ""
        for left, top, right, bottom in spans:
            if (row, column) == (top, left):
                more = f' table:number-rows-spanned="{bottom - top + 1}"'
                more += f' table:number-columns-spanned="{right - left + 1}"'
            elif top <= row <= bottom and left <= column <= right:
                return "<table:covered-table-cell/>"
        if value is None:
            return f"<table:table-cell{more}/>"
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        text = f"<text:p>{value}</text:p>"
        return f"<table:table-cell{more} office:value-type={kind}>{text}</table:table-cell>"

    width = max(map(len, rows))
    padded = enumerate(([*row, *[None] * (width - len(row))] for row in rows), 1)
    lines = ("".join(cell(x, i, j) for j, x in enumerate(row, 1)) for i, row in padded)
    sheet = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    other = '<table:table-row><table:table-cell table:number-rows-spanned="9"/></table:table-row>'
    names = ("office", "table", "text")
    spaces = " ".join(f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"' for x in names)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="notes">{other}</table:table>'
            f'<table:table table:name="a">{sheet}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


ROWS = [("x", "y"), *zip(X, Y, strict=True)]
COMMAS = grouped("", ",")
SEMICOLONS = {"row": "{x};{y}", "header": "x;y"}
LABELLED = {"row": "s{n},{x},{y}", "header": "id,x,y"}
SPACED = {"row": "{x} {y}", "header": "x y"}
FOOTNOTES = [
    "",
    "Footnotes:",
    *(f'{n},"A note, the {n}th."' for n in range(1, 13)),
    "",
    "Source: us",
]
PROSE = [f"The figures of {2000 + n} were revised later." for n in range(9)]
GROUPED = [("id", "Measured"), (None, "x", "y"), *(("s", *row) for row in ROWS[1:])]
BANDED = [*ROWS[:1], ("First run",), *ROWS[1:4], ("Second run",), *ROWS[4:]]

# These are read with no remark.
PLAIN = {
    "clean": text(),
    "no last newline": text().rstrip(),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "doubled cr": text(end="\r\r\n"),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text("{x}\t{y}", "x\ty", end="\r\n").encode("utf-16"),
    "utf-16-be with no mark": text().encode("utf-16-be"),
    "utf-32": text().encode("utf-32"),
    "quoted": text('"{x}","{y}"', '"x","y"'),
    "padded": text(" {x} , {y} ", " x , y "),
    "comma and tab": text("{x},\t{y}", "x,\ty"),
    "tabs": text("{x}\t{y}", "x\ty"),
    "semicolons": text(**SEMICOLONS),
    "markdown": text("| {x} | {y} |", "| x | y |\n|---|--:|"),
    "spaces": text("  {x:>9}   {y}", "      x   y"),
    "spaces and tabs": text("{x} \t {y}", "x y"),
    "excel's hint": text(**SEMICOLONS, above=["sep=;"]),
    "unicode minus": text().replace("-", "−"),
    "exponents": text(spell="{:.8E}".format),
    "fortran's exponents": text(spell=lambda value: f"{value:.8E}".replace("E", "D")),
    "thousands in spaces": text(spell=grouped("\u202f", ".")),
    "thousands in apostrophes": text(spell=grouped("’", ".")),
    "currency": text("${x},{y} €").replace("$-", "-$"),
    "comments": text(above=['# made, "by hand'], below=["# end"]).replace("\n400", "\n# note\n400"),
    "blank rows": text("{x},{y}\n\n,\n  ", above=["", ","]),
    "trailing separators": text("{x},{y},,", "x,y,,"),
    "trailing separators on rows": text("{x},{y},"),
    "trailing separator on the header": text(header="x,y,"),
    "write.csv": text('"{n}",{x},{y}', '"","x","y"'),
    "pandas index": text("{n},{x},{y}", ",x,y"),
    "unused text": text('"a; ""b"",\nc {n}",{x},{y}', "note,x,y"),
    "xlsx": workbook(a=ROWS),
    "xlsx off the corner": workbook(a=[[], [], *([None, *row] for row in ROWS)]),
    "xlsx of text": workbook(a=[[*map(str, row)] for row in ROWS], empty=[]),
    "a long cell": text('"a, ' + "b" * 140_000 + '",{x},{y}', "note,x,y"),
    "a cell of many lines": text('{x},"' + "a 1\n" * 400 + '",{y}', "x,note,y"),
    "a column of remarks": text(**SPACED).replace("x y", "x y note").replace("4.0", "4.0 to check"),
    "xlsx with a header of two rows": merged(GROUPED, "A1:A2", "B1:C1"),
    "ods with a header of two rows": ods(GROUPED, "A1:A2", "B1:C1"),
    "xlsx with a column merged on every row": merged(
        [(x, None, y) for x, y in ROWS], *(f"A{n}:B{n}" for n in range(1, 8))
    ),
    "parquet": parquet(x=X, y=Y, day=[datetime.date(2024, 1, 1)] * len(X)),
}
# These are read with a remark that holds the words given.
REMARKED = {
    "decimal commas": (text(**SEMICOLONS, spell=COMMAS), 'decimal mark: "-1250,5" in row 1'),
    "quoted decimal commas": (text('"{x}","{y}"', spell=COMMAS), "decimal mark"),
    "spaces and decimal commas": (text("{x} {y}", "x y", spell=COMMAS), "decimal mark"),
    "thousands in points": (text(**SEMICOLONS, spell=grouped(".", ",")), "point separates"),
    "thousands in commas": (text('"{x}",{y}', spell=grouped(",", ".")), "comma separates"),
    "percent": (text(spell=lambda value: f"{100 * value}%"), "divided by 100"),
    "brackets": (text(spell=lambda v: f"({-v})" if v < 0 else v), "brackets is negative"),
    "windows-1252": (text("{x},{y} €").encode("cp1252"), "Windows-1252"),
    "title": (text(above=["Survey of 2024", ""]), 'skipped 1 line .* "Survey of 2024"'),
    "padded titles": (text(above=["Survey,", "Second wave,", ","]), "skipped 2 lines"),
    "title with a comma": (text(**SEMICOLONS, above=["Survey, second wave"]), "skipped 1"),
    "metadata": (text(above=["Samples,6", "Date:,2024-01-31", "By,Lab", ""]), "skipped 3"),
    "units": (text(header="x,y\n(m),[kg]"), "line 2 holds units"),
    "numpy.savetxt": (text("{x} {y}", "# x y"), "from the comment on line 1"),
    "write.table": (text('"{n}" {x} {y}', '"x" "y"'), "row names"),
    "write.table with tabs": (text("r{n}\t{x}\t{y}", "x\ty"), "row names"),
    "DataFrame.to_string": (
        "     x    y\n" + "".join(f"{n}  {x}  {Y[n]}\n" for n, x in enumerate(X)),
        "row names",
    ),
    "a row commented out": (text(below=["#7,8"]), "start with # are skipped"),
    "units in a second comment": (text("{x} {y}", "#x y\n#mg cm"), "comment on line 1"),
    "bracketed units in a comment": (text(header="# x,y\n# (m),[rods]"), "comment on line 1"),
    "a title in a first comment": (text("{x} {y}", "# My data\n# x y"), "comment on line 2"),
    "a source": (text(below=["", "Source: a survey"]), 'notes .* line 9, "Source: a survey"'),
    "a padded source": (text(**LABELLED, below=["Source: a survey,,"]), "notes .* line 8"),
    "notes under a rule": (text(**SEMICOLONS, below=["_____", "© Our office"]), "notes .* line 8"),
    "psql": (text("{x} | {y}", "x | y\n---+---", below=["(6 rows)"]), "notes .* line 9"),
    "numbered footnotes": (text(below=FOOTNOTES), "notes .* line 9"),
    "footnotes under labels": (text(**LABELLED, below=FOOTNOTES), "notes .* line 9"),
    "footnotes among semicolons": (text(**SEMICOLONS, below=["Notes", *PROSE]), "notes .* line 8"),
    "footnotes among spaces": (text(**SPACED, below=PROSE), "notes .* line 8"),
    "a footnote with odd quotes": (text(below=["", '"Dry" means under 1 mm']), "notes .* line 9"),
    "xlsx with footnotes": (workbook(a=[*ROWS, [], *zip(PROSE, strict=True)]), "notes .* row 9"),
    "a remark": (text(**SPACED).replace("9.5", "9.5 Provisional"), 'remarks .* "Provisional"'),
    "remarks on most rows": (
        text("{x} {y} Provisional see 3", "x y").replace(" Provisional see 3", "", 2),
        "remarks after the last column",
    ),
    "xlsx with merged headings": (merged(BANDED, "A2:B2", "A6:B6"), "merged across the table"),
    "ods with merged headings": (ods(BANDED, "A2:B2", "A6:B6"), "merged across the table"),
    "xlsx with a merged year": (merged([*ROWS[:3], (2024,), *ROWS[3:]], "A4:B4"), "sheet row 4"),
    "xlsx with units beside a tall name": (
        merged([ROWS[0], (None, "(mV)"), *ROWS[1:]], "A1:A2"),
        "line 2 holds units",
    ),
    "xlsx with a merged title": (merged([("Survey",), *ROWS], "A1:B1"), "skipped 1 line"),
    "header's case": (text(header="X,Y"), "`x` is its column `X`"),
    "xlsx with a title": (workbook(a=[["Survey"], [], *ROWS]), "skipped 1 line"),
    "xlsx after notes": (workbook(notes=[["Read me"]], b=ROWS), 'sheet "b" is read'),
}
# These are read with no remark, given the options.
WITH_OPTIONS = {
    "no header": (text(header=None), {"header": "x, y"}),
    "header's line": (text(above=["a,b"]), {"header": 2}),
    "second header": (text(header="x,y\nm,kg"), {"skip": 1}),
    "footer": (text(below=["Total,23.375", "", "Source: a survey"]), {"footer": 2}),
    "separator": (text("{x}:{y}", "x:y"), {"separator": ":"}),
    "decimal": (text(**SEMICOLONS, spell=grouped(".", ",")), {"decimal": ","}),
    "encoding": (text("{x},{y},東", "x,y,名").encode("shift-jis"), {"encoding": "shift-jis"}),
    "sheet by name": (workbook(a=[[1, 2]] * 3, b=ROWS), {"sheet": "b"}),
    "sheet by position": (workbook(a=[[1, 2]] * 3, b=ROWS), {"sheet": 2}),
}


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()

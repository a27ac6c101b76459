"""The pieces of a document, and their setting as plain text or as LaTeX."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from shapedsl.diagnostics import printable

_LABEL_WIDTH = 11
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{3pt}
% Shrinks a formula or a table that is wider than the page.
\newsavebox{\measured}
\newcommand{\fitted}[1]{\par\sbox{\measured}{#1}%
  \ifdim\wd\measured>\linewidth\resizebox{\linewidth}{!}{\usebox{\measured}}%
  \else\usebox{\measured}\fi\par}
\begin{document}
\raggedright"""

# TeX stops at a box wider than 16383pt, and shrinking one near that leaves nothing to read.
_LONGEST_CELL = 200

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_SYMBOLS = {
    **{chr(ord("α") + i): f"\\{name}" for i, name in enumerate(_GREEK.split())},
    "ο": "o",
    **{c: f"\\{name}" for c, name in zip("ΓΔΘΛΞΠΣΥΦΨΩ", _CAPITALS.split(), strict=True)},
    **{"‖": r"\|", "−": "-", "×": r"\times", "∂": r"\partial", "…": r"\ldots", "µ": r"\mu"},
    **{"≤": r"\leq", "≥": r"\geq", "²": "^2", "³": "^3", "°": r"^\circ"},
}
_LETTERS = {"–": "-", "ß": r"{\ss}", "æ": r"{\ae}", "ø": r"{\o}", "Æ": r"{\AE}", "Ø": r"{\O}"}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


class Heading(NamedTuple):
    """The title of a section at level 1, or of an entry in one at level 2."""

    level: int
    text: str


class Labelled(NamedTuple):
    """A line of text after its label."""

    label: str
    text: str


class Display(NamedTuple):
    """A formula on a line of its own. `latex` is None where it is too long to show whole."""

    text: str
    latex: str | None


class Tabular(NamedTuple):
    """A table of text."""

    header: list[str]
    rows: list[list[str]]


Element: TypeAlias = Heading | Labelled | Display | Tabular


def plain_text(elements: Iterable[Element]) -> str:
    lines: list[str] = []
    indent, opens_section = "", False
    for element in elements:
        if isinstance(element, Heading):
            lines += [""] * (not opens_section) + ["  " * (element.level - 1) + element.text]
            indent = "  " * element.level
        elif isinstance(element, Labelled):
            lines.append(f"{indent}{element.label:<{_LABEL_WIDTH}} {element.text}")
        elif isinstance(element, Tabular):
            lines += (f"{indent}  {row}" for row in _aligned(element))
        else:
            lines.append(indent + element.text)
        opens_section = isinstance(element, Heading) and element.level == 1
    return printable("\n".join(line.replace("\n", " ") for line in lines[1:]))


def _aligned(table: Tabular) -> Iterator[str]:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def latex_document(elements: Iterable[Element]) -> str:
    """All in ASCII, so that any engine compiles it."""
    lines = [line for element in elements for line in _lines(element)]
    return "\n".join([_PREAMBLE, *lines, r"\end{document}", ""])


def _lines(element: Element) -> Iterator[str]:
    if isinstance(element, Heading) and element.level == 1:
        yield rf"\section*{{{element.text}}}"
    elif isinstance(element, Heading):
        yield rf"\par\medskip\hrule\nobreak\smallskip{_typed(element.text)}\par\nobreak"
    elif isinstance(element, Labelled):
        yield rf"\hangindent=6em\makebox[6em][l]{{\emph{{{element.label}}}}}%"
        yield rf"{_typed(element.text)}\par"
    elif isinstance(element, Display) and element.latex is not None:
        math = "".join(c if c.isascii() else rf"\text{{{_character(c)}}}" for c in element.latex)
        yield rf"\fitted{{$\displaystyle {math}$}}"
    elif isinstance(element, Tabular):
        yield rf"\fitted{{\small\begin{{tabular}}{{{'l' * len(element.header)}}}"
        yield _row(element.header) + r"\hline"
        yield from map(_row, element.rows)
        yield r"\end{tabular}}"
    else:
        yield rf"{_typed(element.text)}\par"


def _row(cells: list[str]) -> str:
    cut = (text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…" for text in cells)
    return " & ".join(map(_typed, cut)) + r" \\"


def _typed(text: str) -> str:
    """Any text, in the typewriter font, which has every ASCII character in its place."""
    return rf"\texttt{{{''.join(map(_character, unicodedata.normalize('NFC', text)))}}}"


def _character(c: str) -> str:
    if c in "\\{}$&#^_%~`":
        return rf"{{\char{18 if c == '`' else ord(c)}}}"
    if " " <= c <= "~":
        return c
    if c in _SYMBOLS:
        return f"${_SYMBOLS[c]}$"
    decomposed = unicodedata.normalize("NFD", c)
    base, mark = decomposed[0], decomposed[1:]
    if base.isascii() and base.isalpha() and mark in _ACCENTS:
        return rf"{{\{_ACCENTS[mark]}{{{base}}}}}"
    return _LETTERS.get(c, f"[U+{ord(c):04X}]")

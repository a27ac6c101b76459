"""HTML in which every plain string is text. Styles are inline, since notebooks drop sheets."""

import base64
import re
from collections.abc import Iterable, Sequence
from itertools import repeat

from markupsafe import Markup, escape

from shapedsl.diagnostics import printable

# These would show the characters around them in another order than that in which they are read.
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")
_CELL = "text-align:left;vertical-align:top;padding:.3em .7em;border-bottom:1px solid #8884"


def escaped(text: str) -> Markup:
    if isinstance(text, Markup):
        return text
    return escape(_REORDERING.sub("\ufffd", printable(text.replace("\r\n", "\n").expandtabs(4))))


def joined(children: Iterable[str]) -> Markup:
    return Markup().join(map(escaped, children))


def tag(name: str, *children: str, **attributes: str) -> Markup:
    """An attribute with no value is left out."""
    own = "".join(f' {key}="{escaped(value)}"' for key, value in attributes.items() if value)
    return Markup(f"<{name}{own}>{joined(children)}</{name}>")


def image(svg: bytes, description: str) -> Markup:
    """As an image, an SVG can neither run nor load anything, nor restyle the page."""
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return Markup('<img alt="{}" src="{}">').format(escaped(description), source)


def block(*children: str) -> Markup:
    """Text laid out in columns."""
    style = "overflow-x:auto;padding:.7em;background:#8881;margin:.5em 0"
    return tag("pre", *children, style=style)


def message(text: str) -> Markup:
    """Like a block, but long lines wrap."""
    return tag("pre", text, style="white-space:pre-wrap;overflow-wrap:anywhere;margin:.5em 0")


def table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> Markup:
    """Each cell carries its heading, which a narrow page shows in place of the header."""
    head = [tag("tr", *(tag("th", cell, style=_CELL) for cell in header))] * bool(header)
    body = (tag("tr", *map(_cell, row, header or repeat(""))) for row in rows)
    whole = tag("table", *head, *body, style="border-collapse:collapse;margin:.5em 0")
    return tag("div", whole, style="overflow-x:auto")


def _cell(content: str, heading: str) -> Markup:
    return tag("td", content, **{"data-heading": heading, "style": _CELL})

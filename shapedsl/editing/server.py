"""The language server: the protocol's side of diagnostics, hover, completion and formatting."""

import asyncio
import sys
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from shapedsl.diagnostics import Diagnostic, ModelError, Source
from shapedsl.editing import completion, hover
from shapedsl.editing.document import Document
from shapedsl.editing.formatting import formatted
from shapedsl.editing.lexemes import LINE_BREAK

# Long enough that a burst of keystrokes is checked once.
_PAUSE_SECONDS = 0.1
_Kind = types.CompletionItemKind
_ITEM_KINDS = {
    **dict.fromkeys(("function", "let", "state", "control", "derivative"), _Kind.Function),
    **dict.fromkeys(("builtin", "kernel"), _Kind.Method),
    **dict.fromkeys(("param", "set"), _Kind.Constant),
    "keyword": _Kind.Keyword,
    "setting": _Kind.Property,
    "column": _Kind.Field,
    "data": _Kind.Struct,
    "file": _Kind.File,
}


def serve(version: str) -> bool:
    """Answer on standard input and output. Returns whether `shutdown` came before the end."""
    # pygls applies partial changes by Python's idea of a line, which is not the protocol's.
    server = LanguageServer("shapedsl", version, types.TextDocumentSyncKind.Full)
    triggers = types.CompletionOptions(trigger_characters=[".", "`", '"', "("])
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(
        lambda ls, sent: _publish(ls, sent.text_document.uri)
    )
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(
        lambda ls, sent: _publish(ls, sent.text_document.uri)
    )
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_changed)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)
    server.feature(types.TEXT_DOCUMENT_COMPLETION, triggers)(_completion)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_formatting)
    # pygls works out an exit status too, but swallows it.
    shutdowns: list[None] = []
    server.feature(types.SHUTDOWN)(lambda _: shutdowns.append(None))
    # pygls closes the stream that it writes to, and the caller still needs standard output.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        server.start_io(stdout=output)
    return bool(shutdowns)


class _View:
    """An open document, with places in the lines and code units that the editor counts."""

    def __init__(self, ls: LanguageServer, uri: str) -> None:
        opened = ls.workspace.get_text_document(uri)
        self.version = opened.version
        self._text = "" if opened.version is None else opened.source
        path = to_fs_path(uri) if uri.startswith("file:") else None
        self.document = Document(Source(uri, self._text), Path(path).parent if path else None)
        self._units = ls.workspace.position_codec.client_num_units
        self._lines = LINE_BREAK.split(self._text)
        self._starts = [0, *(found.end() for found in LINE_BREAK.finditer(self._text))]

    def offset(self, position: types.Position) -> int:
        if position.line >= len(self._lines):
            return len(self._text)
        ends = [*accumulate(map(self._units, self._lines[position.line]))]
        return self._starts[position.line] + bisect_right(ends, position.character)

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self._position(start), self._position(end))

    def _position(self, offset: int) -> types.Position:
        line = bisect_right(self._starts, offset) - 1
        return types.Position(line, self._units(self._text[self._starts[line] : offset]))


async def _changed(ls: LanguageServer, params: types.DidChangeTextDocumentParams) -> None:
    await asyncio.sleep(_PAUSE_SECONDS)
    latest = ls.workspace.get_text_document(params.text_document.uri)
    if latest.version == params.text_document.version:
        _publish(ls, params.text_document.uri)


def _closed(ls: LanguageServer, params: types.DidCloseTextDocumentParams) -> None:
    ls.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(params.text_document.uri, [])
    )


def _publish(ls: LanguageServer, uri: str) -> None:
    view = _View(ls, uri)
    found = [_diagnostic(view, diagnostic) for diagnostic in view.document.diagnostics()]
    ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, view.version))


def _diagnostic(view: _View, found: Diagnostic) -> types.Diagnostic:
    span = found.span
    # An implied fit has places of its own, outside the document.
    start, end = (span.start, span.end) if span and span.source == view.document.source else (0, 0)
    severities = types.DiagnosticSeverity
    return types.Diagnostic(
        range=view.range(start, end),
        message=found.message + (f"\nhelp: {found.suggestion}" if found.suggestion else ""),
        severity=severities.Error if found.severity == "error" else severities.Warning,
        code=found.code,
        source="shapedsl",
    )


def _hover(ls: LanguageServer, params: types.HoverParams) -> types.Hover | None:
    view = _View(ls, params.text_document.uri)
    found = view.document.lexeme_at(view.offset(params.position))
    if found is None or (text := hover.explain(view.document, *found)) is None:
        return None
    return types.Hover(_markdown(text), view.range(found[0].start, found[0].end))


def _definition(ls: LanguageServer, params: types.DefinitionParams) -> types.Location | None:
    view = _View(ls, params.text_document.uri)
    found = view.document.lexeme_at(view.offset(params.position))
    if found is None or (target := hover.definition(view.document, *found)) is None:
        return None
    if isinstance(target, Path):
        return types.Location(target.resolve().as_uri(), view.range(0, 0))
    return types.Location(params.text_document.uri, view.range(target.start, target.end))


def _completion(ls: LanguageServer, params: types.CompletionParams) -> list[types.CompletionItem]:
    view = _View(ls, params.text_document.uri)
    start, end, offers = completion.complete(view.document, view.offset(params.position))
    is_quoted = view.document.text.startswith("`", start) and start < end
    return [
        types.CompletionItem(
            label=offer.text,
            kind=_ITEM_KINDS.get(offer.kind, _Kind.Variable),
            detail=offer.kind,
            documentation=_markdown(hover.describe(offer.word)) if offer.word else None,
            sort_text=f"{rank:05}",
            filter_text=offer.text if is_quoted else offer.text.strip("`"),
            text_edit=types.TextEdit(view.range(start, end), offer.text),
        )
        for rank, offer in enumerate(offers)
    ]


def _formatting(ls: LanguageServer, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    view = _View(ls, params.text_document.uri)
    old = view.document.text
    try:
        new = formatted(view.document.source)
    except ModelError:
        return []  # The syntax error is already on show.
    return [types.TextEdit(view.range(0, len(old)), new)] if new != old else []


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)

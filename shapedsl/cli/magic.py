"""`%load_ext shapedsl`, and the cell magic `%%shape`."""

import keyword
from typing import Any

import shapedsl
from shapedsl.cli import codes
from shapedsl.diagnostics import Diagnostic, ShapeError


def load_ipython_extension(shell: Any) -> None:
    def shape(line: str, cell: str) -> None:
        """Define a model: `%%shape NAME` checks the cell and assigns it to NAME, or to `model`."""
        name = line.partition("#")[0].strip() or "model"
        if not name.isidentifier() or keyword.iskeyword(name):
            message = f"`%%shape` takes the name of one Python variable, not `{name}`"
            raise _CellError(Diagnostic(codes.BAD_USAGE, message))
        try:
            shell.user_ns[name] = shapedsl.parse(cell)
        except ShapeError as error:
            raise _CellError(*error.diagnostics) from None

    shell.register_magic_function(shape, "cell", "shape")


class _CellError(ShapeError):
    """An error without a traceback. It stops "run all", so no later cell uses an earlier model."""

    def _render_traceback_(self) -> list[str]:
        return str(self).split("\n")

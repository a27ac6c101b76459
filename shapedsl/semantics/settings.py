"""The settings of a call, such as those of a kernel or a loss."""

from collections.abc import Sequence

from shapedsl.diagnostics import did_you_mean
from shapedsl.semantics import codes
from shapedsl.semantics.report import error, listing
from shapedsl.syntax import tree


def match_settings(
    node: tree.Expr, owner: str, positional: Sequence[str], named: Sequence[str] = ()
) -> dict[str, tree.Expr]:
    """The settings given in a call, by position or by name; none for a bare name."""
    if not isinstance(node, tree.Call):
        return {}
    names = [*positional, *named]
    if len(node.operands) > len(positional):
        takes = listing(positional) if positional else "no setting"
        message, place = f"`{owner}` takes {takes}", node.operands[len(positional)].span
        hint = "one bandwidth per argument is written `(10, 0.5)`"
        raise error(codes.WRONG_OPERANDS, message, place, hint if "bandwidth" in names else None)
    given = dict(zip(positional, node.operands, strict=False))
    for setting in node.settings:
        name = setting.name.name
        if name in given:
            raise error(codes.WRONG_OPERANDS, f"`{name}` is given twice", setting.span)
        if name not in names:
            advice = did_you_mean(name, names) or (f"it takes {listing(names)}" if names else None)
            message = f"`{owner}` has no setting `{name}`"
            raise error(codes.UNKNOWN_NAME, message, setting.name.span, advice)
        given[name] = setting.value
    return given


def head_name(node: tree.SyntaxNode) -> tree.Name | None:
    """`name` in `name` or `name(…)`."""
    head = node.callee if isinstance(node, tree.Call) else node
    return head if isinstance(head, tree.Name) else None

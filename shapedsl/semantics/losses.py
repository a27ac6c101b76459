"""A fit's `loss` clause."""

from shapedsl.diagnostics import did_you_mean
from shapedsl.model.checked import LossClause
from shapedsl.model.losses import LOSSES
from shapedsl.semantics import codes
from shapedsl.semantics.context import Context
from shapedsl.semantics.kernels import head_name, match_settings
from shapedsl.semantics.report import error, listing
from shapedsl.syntax import tree

_OTHER_SPELLINGS = {
    **{"quantile": "pinball", "mse": "squared", "l2": "squared", "l1": "absolute"},
    **{"binomial": "logistic", "bernoulli": "logistic", "logit": "logistic", "gaussian": "squared"},
}


def read_loss(node: tree.Expr, context: Context) -> LossClause:
    head = head_name(node)
    name = head.name if head else node.text
    if name in LOSSES:
        return _with_parameter(name, node, context)
    advice = did_you_mean(name, LOSSES) or f"the losses are {listing(LOSSES)}"
    if meant := _OTHER_SPELLINGS.get(name.casefold()):
        advice = f"did you mean `{meant}`?"
    raise error(codes.UNKNOWN_NAME, f"there is no loss `{name}`", (head or node).span, advice)


def _with_parameter(word: str, node: tree.Expr, context: Context) -> LossClause:
    wanted = LOSSES[word].setting
    given = match_settings(node, word, (wanted.name,) if wanted else ())
    if wanted is None:
        return LossClause(word)
    if wanted.name not in given:
        advice = f"write, say, `{word}({wanted.example})`"
        raise error(codes.WRONG_OPERANDS, f"`{word}` needs its `{wanted.name}`", node.span, advice)
    return LossClause(
        word, context.within(given[wanted.name], wanted.role, wanted.allows, wanted.rule)
    )

"""A fit's `loss` clause."""

from shapedsl.diagnostics import did_you_mean
from shapedsl.model.checked import Loss
from shapedsl.model.loss_words import LOSS_WORDS, LossWord
from shapedsl.semantics import codes
from shapedsl.semantics.context import Context
from shapedsl.semantics.kernels import head_name, match_settings
from shapedsl.semantics.report import error, listing
from shapedsl.syntax import tree

_OTHER_SPELLINGS = {
    **{"quantile": "pinball", "mse": "squared", "l2": "squared", "l1": "absolute"},
    **{"binomial": "logistic", "bernoulli": "logistic", "logit": "logistic", "gaussian": "squared"},
}


def read_loss(node: tree.Expr, context: Context) -> Loss:
    head = head_name(node)
    name = head.name if head else node.text
    for word in LOSS_WORDS:
        if name == word:
            return _with_parameter(word, node, context)
    advice = did_you_mean(name, LOSS_WORDS) or f"the losses are {listing(LOSS_WORDS)}"
    if meant := _OTHER_SPELLINGS.get(name.casefold()):
        advice = f"did you mean `{meant}`?"
    raise error(codes.UNKNOWN_NAME, f"there is no loss `{name}`", (head or node).span, advice)


def _with_parameter(word: LossWord, node: tree.Expr, context: Context) -> Loss:
    wanted = LOSS_WORDS[word].parameter
    given = match_settings(node, word, (wanted.name,) if wanted else ())
    if wanted is None:
        return Loss(word)
    if wanted.name not in given:
        advice = f"write, say, `{word}({wanted.example})`"
        raise error(codes.WRONG_OPERANDS, f"`{word}` needs its `{wanted.name}`", node.span, advice)
    return Loss(word, context.within(given[wanted.name], wanted.role, wanted.allows, wanted.rule))

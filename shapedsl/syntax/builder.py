"""From Lark's tree of one statement to the typed one."""

import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from typing import TypeAlias

import lark

from shapedsl.diagnostics import Diagnostic, ModelError, Source, Span
from shapedsl.model.dates import Day
from shapedsl.syntax import codes, tree

MAX_NESTING = 60
_LISTS = {"union": tree.Union, "brackets": tree.Brackets, "braces": tree.Braces}

_Tree: TypeAlias = lark.Tree[lark.Token]


def too_deep(span: Span) -> Diagnostic:
    return Diagnostic(
        codes.TOO_LARGE, f"the expression is nested more than {MAX_NESTING} deep", span
    )


def strict_refusal(sign: str, span: Span) -> ModelError | None:
    """The error for a sign that can choose rows, but cannot be imposed."""
    if sign == "!=":
        message, advice = "`!=` cannot be imposed", "say which side is the larger, with a margin"
    elif sign in ("<", ">"):
        message = f"a strict `{sign}` cannot be imposed"
        example = f"a {sign}= b {'+' if sign == '>' else '-'} 0.001"
        advice = f"write `{sign}=`, with a margin if you need one: `{example}`"
    else:
        return None
    return ModelError(Diagnostic(codes.STRICT_INEQUALITY, message, span, advice))


def _days(text: str, span: Span) -> Day:
    """Since 1970-01-01, as a table's dates are counted."""
    try:
        return Day((date.fromisoformat(text) - date(1970, 1, 1)).days)
    except ValueError:
        message = f"`{text}` looks like a date, but is not a day written as YYYY-MM-DD"
        advice = "write a date as in 2024-01-31; for arithmetic, put spaces around the signs"
        raise ModelError(Diagnostic(codes.BAD_DATE, message, span, advice)) from None


def _subtrees(node: _Tree, *rules: str) -> list[_Tree]:
    """The children that are rules: all of them, or those named."""
    found = [child for child in node.children if isinstance(child, lark.Tree)]
    return [child for child in found if child.data in rules] if rules else found


def _inside(node: _Tree, rule: str) -> list[_Tree]:
    return [item for group in _subtrees(node, rule) for item in _subtrees(group)]


def _tokens(node: _Tree, *kinds: str) -> list[lark.Token]:
    found = [child for child in node.children if isinstance(child, lark.Token)]
    return [child for child in found if child.type in kinds] if kinds else found


class TreeBuilder:
    """The reader of one statement's Lark tree. It stops at the first error."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._depth = 0

    def statement(self, node: _Tree) -> tree.Stmt:
        span, parts = self._span(node), _subtrees(node)
        match node.data:
            case "data":
                name = next(map(self._name, _tokens(node, "NAME")), None)
                path = next((token[1:-1] for token in _tokens(node, "STRING")), None)
                options = self._settings(_inside(node, "options"))
                return tree.DataStmt(span, name, path, options)
            case "fit":
                clauses = self._clauses(parts[2:])
                response, prediction = self._expressions(parts[:2])
                return tree.FitStmt(span, response, prediction, is_exact=False, **clauses)
            case "interpolate":
                response, prediction = self._expressions(parts)
                return tree.FitStmt(span, response, prediction, is_exact=True)
            case "density":
                function, region = self._expressions(parts[:2])
                return tree.DensityStmt(span, function, region, self._settings(parts[2:]))
            case "objective":
                return tree.ObjectiveStmt(span, _tokens(node)[0] == "maximize", self._one(parts[0]))
            case "ask":
                return tree.AskStmt(span, self._name(_tokens(node)[1]), self._one(parts[0]))
            case "trajectory":
                on = node.children.index(_tokens(node, "ON")[0])
                count = sum(isinstance(child, lark.Tree) for child in node.children[:on])
                items = self._expressions(parts)
                return tree.TrajectoryStmt(span, items[:count], items[count], items[count + 1 :])
            case "dynamics":
                return tree.DynamicsStmt(span, tuple(map(self._comparison, parts)))
            case "extrapolate":
                return tree.ExtrapolateStmt(span, self._name(_tokens(node)[1]))
            case "constraint":
                return self._constraint(node)
        return self._declaration(node)

    def _declaration(self, node: _Tree) -> tree.Decl:
        span, parts, name = self._span(node), _subtrees(node), self._name(_tokens(node)[1])
        named = map(self._argument_name, _inside(node, "parameters"))
        parameters = tuple(tree.Name(own.span, own.name) for own in named)
        self._refuse_repeats(parameters)
        indices = tuple(map(self._index, _inside(node, "indices")))
        self._refuse_repeats([*(index.name for index in indices), *parameters])
        match node.data:
            case "param" | "tuned_param":
                return tree.ParamDecl(span, name, self._one(parts[0]), node.data == "tuned_param")
            case "set":
                return tree.SetDecl(span, name, self._one(parts[0]))
            case "let":
                return tree.LetDecl(span, name, parameters, self._one(parts[-1]))
            case "kernel":
                return tree.KernelDecl(span, name, parameters, self._one(parts[-1]))
            case "function":
                given = self._clauses(_subtrees(node, "function_clause"))
                return tree.FunctionDecl(span, name, indices, parameters, **given)
        words = [self._name(_tokens(clause)[0]) for clause in _subtrees(node, "variable_clause")]
        self._refuse_repeats(words)
        bounds = next(map(self._one, _inside(node, "variable_clause")), None)
        is_integer = any(word.name == "integer" for word in words)
        return tree.VariableDecl(span, name, indices, is_integer, bounds)

    def _index(self, node: _Tree) -> tree.Index:
        values = next(map(self._one, _subtrees(node)), None)
        return tree.Index(self._span(node), self._name(_tokens(node)[0]), values)

    def _constraint(self, node: _Tree) -> tree.ConstraintStmt:
        span, (written,) = self._span(node), _subtrees(node, "conditions")
        conditions: list[tree.Compare | tree.Shape] = []
        for item in _subtrees(written):
            if item.data == "comparison":
                conditions.append(self._comparison(item))
            elif item.data == "shape":
                subject, word = _subtrees(item)
                words = self._with_clauses(self._bare_word(word), word)
                conditions.append(tree.Shape(self._span(item), self._one(subject), words))
            else:
                conditions[-1] = self._with_further_word(conditions[-1], item)
        name = next((self._name(_tokens(label)[0]) for label in _subtrees(node, "label")), None)
        region = next(map(self._one, _inside(node, "on")), None)
        softening = next(iter(self._settings(_subtrees(node, "softening"))), None)
        body = replace(span, start=self._span(written).start)
        return tree.ConstraintStmt(span, name, tuple(conditions), region, softening, body)

    def _bare_word(self, node: _Tree) -> tree.ShapeWord:
        operands = _inside(node, "arguments")
        # `lipschitz(L = 2)` has one setting, so its name adds nothing.
        values = [_subtrees(item)[0] if item.data == "keyword" else item for item in operands]
        word = self._name(_tokens(node, "NAME")[0])
        return tree.ShapeWord(self._span(node), word, self._expressions(values), None)

    def _with_clauses(self, word: tree.ShapeWord, node: _Tree) -> tuple[tree.ShapeWord, ...]:
        """The word with its `then` and its `at`, once for each name after its `in`."""
        for again in _subtrees(node, "then")[1:]:
            message = "a shape can change at only one unknown place"
            advice = "split the region at a known point, and give each side its own `then` and `on`"
            raise ModelError(Diagnostic(codes.REPEATED, message, self._span(again), advice))
        self._refuse_repeats(self._name(_tokens(own)[0]) for own in _subtrees(node, "at"))
        for own in _subtrees(node, "then"):
            word = replace(word, then=self._bare_word(own))
        for name in (_tokens(own)[1] for own in _subtrees(node, "at")):
            word = replace(word, place=tree.PlaceName(self._span(name), str(name)))
        names = dict.fromkeys(map(self._argument_name, _inside(node, "along")))
        if word.then and len(names) > 1:
            message = "the two shapes of a `then` must be in one and the same argument"
            advice = "write it as in `f increasing then decreasing in x`"
            raise ModelError(Diagnostic(codes.REPEATED, message, word.span, advice))
        return tuple(replace(word, along=name) for name in names) or (word,)

    def _with_further_word(self, before: tree.Compare | tree.Shape, node: _Tree) -> tree.Shape:
        written, span = self._one(_subtrees(node)[0]), self._span(node)
        word, operands = written, tuple[tree.Expr, ...]()
        if isinstance(written, tree.Call):
            word = written.callee
            operands = (*written.operands, *(setting.value for setting in written.settings))
        if not isinstance(before, tree.Shape) or not isinstance(word, tree.Name):
            message = f"`{written.text}` is not a condition"
            advice = "after `and` comes a comparison, or a shape such as `f increasing`"
            raise ModelError(Diagnostic(codes.UNEXPECTED, message, span, advice))
        further = self._with_clauses(tree.ShapeWord(span, word, operands, None), node)
        whole = replace(before.span, end=span.end)
        return tree.Shape(whole, before.subject, (*before.words, *further))

    def _comparison(self, node: _Tree, may_be_strict: bool = False) -> tree.Compare:
        for sign in () if may_be_strict else _tokens(node):
            if refusal := strict_refusal(sign, self._span(sign)):
                raise refusal
        sides = self._expressions(_subtrees(node))
        return tree.Compare(self._span(node), sides, tuple(map(str, _tokens(node))))

    def _settings(self, nodes: Iterable[_Tree]) -> tuple[tree.Clause, ...]:
        settings = tuple(
            tree.Clause(self._span(n), self._name(_tokens(n)[0]), self._one(_subtrees(n)[0]))
            for n in nodes
        )
        self._refuse_repeats(setting.name for setting in settings)
        return settings

    def _clauses(self, nodes: Iterable[_Tree]) -> dict[str, tree.Expr]:
        return {clause.name.name: clause.value for clause in self._settings(nodes)}

    def _expressions(self, nodes: Iterable[_Tree]) -> tuple[tree.Expr, ...]:
        return tuple(self._one(node) for node in nodes)

    def _one(self, node: _Tree) -> tree.Expr:
        if self._depth == MAX_NESTING:
            raise ModelError(too_deep(self._span(node)))
        self._depth += 1
        expression = self._expression(node)
        self._depth -= 1
        return expression

    def _expression(self, node: _Tree) -> tree.Expr:
        span, parts, signs = self._span(node), _subtrees(node), tuple(map(str, _tokens(node)))
        match node.data:
            case "number":
                if math.isinf(float(signs[0])):
                    raise ModelError(Diagnostic(codes.TOO_LARGE, "the number is too large", span))
                return tree.Numeral(span, float(signs[0]))
            case "date":
                return tree.Numeral(span, _days(signs[0], span))
            case "star":
                return tree.Star(span)
            case "text":
                return tree.Text(span, signs[0][1:-1])
            case "name" | "column":
                return self._argument_name(node)
            case "call":
                given = _subtrees(parts[1])
                operands = self._expressions(item for item in given if item.data != "keyword")
                settings = self._settings(_subtrees(parts[1], "keyword"))
                return tree.Call(span, self._one(parts[0]), operands, settings)
            case "where":
                found = self._one(parts[0])
                for cut in (self._comparison(own, may_be_strict=True) for own in parts[1:]):
                    found = tree.Where(replace(span, end=cut.span.end), found, cut)
                return found
            case "comparison":
                return tree.Test(span, self._comparison(node, may_be_strict=True))
            case "by":
                return tree.By(span, *self._expressions(parts))
        items = self._expressions(parts)
        match node.data:
            case "sum":
                return tree.SumExpr(span, ("+", *signs), items)
            case "sign":
                return tree.SumExpr(span, signs, items)
            case "product":
                return tree.ProductExpr(span, ("*", *signs), items)
            case "power":
                return tree.Power(span, items[0], items[1])
            case "subscript":
                return tree.Subscript(span, items[0], items[1:])
            case "prime":
                return tree.Prime(span, items[0], len(signs[0]) + signs[0].count("″"))
            case "range":
                return tree.Range(span, items[0], items[1])
            case "union" | "brackets" | "braces":
                return _LISTS[node.data](span, items)
        return replace(items[0], span=span) if len(items) == 1 else tree.Tuple(span, items)

    def _argument_name(self, node: _Tree) -> tree.Name | tree.ColumnName:
        tokens = _tokens(node)
        if node.data == "name":
            return self._name(tokens[0])
        table = str(tokens[0]) if len(tokens) > 1 else None
        return tree.ColumnName(self._span(node), tokens[-1].strip("`"), table)

    def _name(self, token: lark.Token) -> tree.Name:
        return tree.Name(self._span(token), str(token))

    def _span(self, item: _Tree | lark.Token) -> Span:
        place = item.meta if isinstance(item, lark.Tree) else item
        return Span(self._source, place.start_pos or 0, place.end_pos or 0)

    @staticmethod
    def _refuse_repeats(names: Iterable[tree.Name]) -> None:
        seen: set[str] = set()
        for name in names:
            if name.name in seen:
                message = f"`{name.name}` is given twice"
                raise ModelError(Diagnostic(codes.REPEATED, message, name.span, "keep one of them"))
            seen.add(name.name)

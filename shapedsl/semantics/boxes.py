"""Reading a region as written: a union of boxes, each with its cuts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from shapedsl.diagnostics import ModelError, Span, did_you_mean
from shapedsl.model.dates import written_text
from shapedsl.model.formula_calculus import differentiate
from shapedsl.model.formulas import Argument, Formula, Number, apply, substitute, total, varies
from shapedsl.model.regions import Box
from shapedsl.semantics import algebra, codes
from shapedsl.semantics.context import SYMBOL_PREFIX, Context
from shapedsl.semantics.limits import MAX_ARGUMENTS, MAX_BOXES, MAX_CUTS
from shapedsl.semantics.report import each, each_joined, error, listing
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree
from shapedsl.syntax.builder import strict_refusal

_EXAMPLES = "a region looks like `[0, 1]`, `[0, 1] * [0, 2]`, `{0, 1}` or `rows`"


def infinity_sign(node: tree.Expr, scope: Scope) -> int:
    """1 for `inf`, -1 for `-inf`, else 0."""
    if isinstance(node, tree.SumExpr) and len(node.terms) == 1:
        return infinity_sign(node.terms[0], scope) * (1 if node.signs[0] == "+" else -1)
    if not isinstance(node, tree.Name) or node.name in scope.declarations:
        return 0
    return int(node.name.casefold() in ("inf", "infinity"))


def check_order(lower: Formula | None, upper: Formula | None, node: tree.Brackets) -> None:
    if isinstance(lower, Number) and isinstance(upper, Number) and lower.value > upper.value:
        low, high = (written_text(end.value) for end in (lower, upper))
        message = f"`{node.text}` is empty, because {low} is above {high}"
        advice = f"put the lower end first: `[{node.items[1].text}, {node.items[0].text}]`"
        raise error(codes.BAD_REGION, message, node.span, advice)


def on_axes(box: Box, axes: Sequence[Argument]) -> Box:
    """Until a region has its axes, a ball's cut knows them by their positions."""
    named: dict[Formula, Formula] = {_position(j): axis for j, axis in enumerate(axes)}
    cuts = (substitute(cut, lambda leaf: named.get(leaf, leaf)) for cut in box.cuts)
    return replace(box, cuts=tuple(cuts))


def _position(index: int) -> Argument:
    return Argument(f"{SYMBOL_PREFIX}axis{index}")


@dataclass(frozen=True)
class BoxReader:
    """A reader of regions whose cuts may use `axes`. `data_box` gives `K`, for a use at a place."""

    context: Context
    axes: tuple[str, ...]
    data_box: Callable[[Span], Box] | None = None

    def of(self, node: tree.Expr) -> list[Box]:
        budget = self.context.scope.budget
        with budget:
            boxes = [*dict.fromkeys(self._boxes(node))]
        cuts = sum(len(box.cuts) for box in boxes if not box.is_point)
        budget.spend(len(boxes) // 4 + sum(len(box.cuts) for box in boxes))
        if cuts > MAX_CUTS:
            message = (
                f"a region has at most {MAX_CUTS} cuts and balls, counted in each of its boxes"
            )
            raise error(codes.TOO_LARGE, message, node.span)
        _check_size(len(boxes), len(boxes[0].lower), node.span)
        return boxes

    def _boxes(self, node: tree.Expr) -> list[Box]:
        match node:
            case tree.Name():
                return self._named(node)
            case tree.Brackets() if len(node.items) == 2:
                lower, upper = each(self._bound, node.items)
                if self._awaits_tuning(node):
                    lower, upper = apply("min", lower, upper), apply("max", lower, upper)
                check_order(lower, upper, node)
                return [Box((lower,), (upper,))]
            case tree.Braces() if node.items:
                return _alike(each(self._point, node.items), node)
            case tree.Braces():
                raise error(codes.BAD_REGION, "the region `{}` is empty", node.span)
            case tree.Union():
                return _alike(each_joined(self.of, node.regions), node)
            case tree.ProductExpr() if "/" not in node.signs:
                return _product(each(self.of, node.factors), node.span)
            case tree.Power():
                count = self.context.number(node.exponent, "a region's power")
                if count < 1 or count % 1:
                    message = "a region's power must be a whole number, 1 or more"
                    raise error(codes.BAD_REGION, message, node.exponent.span)
                _check_size(1, count, node.span)
                return _product([self.of(node.base)] * int(count), node.span)
            case tree.Where():
                boxes, cuts = self.of(node.region), self._cuts(node.cut)
                cuts = () if self._awaits_tuning(node.cut) else cuts
                return [replace(box, cuts=box.cuts + cuts) for box in boxes]
            case tree.Call(callee=tree.Name(name="ball")):
                return [self._ball(node)]
        advice = _EXAMPLES
        if isinstance(node, tree.Tuple) and len(node.items) == 2:
            advice = f"an interval is closed: `[{node.items[0].text}, {node.items[1].text}]`"
        raise error(codes.BAD_REGION, f"`{node.text}` is not a region", node.span, advice)

    def _awaits_tuning(self, node: tree.SyntaxNode) -> bool:
        """Until an `auto` param has its value, no region is refused for the one that stands in."""
        scope = self.context.scope
        scaled = (
            own for own in node.walk() if isinstance(own, tree.Call | tree.ProductExpr | tree.Power)
        )
        # Within a formula, it is not in the units of the axes.
        for name in (awaited := scope.awaited_by(node)).difference(*map(scope.awaited_by, scaled)):
            scope.param_axes.setdefault(name, {}).update(dict.fromkeys(self.axes))
        return bool(awaited)

    def _named(self, node: tree.Name) -> list[Box]:
        scope = self.context.scope
        declared = scope.lookup(node.name)
        if isinstance(declared, tree.SetDecl):
            mentions = self.context.mentions
            mentions = replace(mentions, arguments=mentions.arguments - scope.declarations.keys())
            inside = replace(self.context, bound={}, mentions=mentions)
            return replace(self, context=inside).of(declared.region)
        if node.name == "K":
            if self.data_box is None:
                raise ModelError  # It is checked where something runs over it.
            return [self.data_box(node.span)]
        if node.name == "rows":
            message = "`rows` cannot be combined with another region, or integrated over"
            advice = "write one constraint for each region; `mean` and `sum` run over rows"
            raise error(codes.BAD_REGION, message, node.span, advice)
        if declared is not None:
            raise error(codes.BAD_REGION, f"`{node.name}` is not a region", node.span, _EXAMPLES)
        advice = did_you_mean(node.name, [*scope.declared(tree.SetDecl), "K", "rows"]) or _EXAMPLES
        raise error(codes.UNKNOWN_NAME, f"there is no set `{node.name}`", node.span, advice)

    def _ball(self, node: tree.Call) -> Box:
        if node.settings or len(node.operands) != 2:
            message, advice = "`ball` takes a centre and a radius", "write `ball((0, 0), 1)`"
            raise error(codes.WRONG_OPERANDS, message, node.span, advice)
        centre = self._point(node.operands[0]).lower
        context = replace(self.context, over_rows=False)
        radius = context.positive(node.operands[1], "a ball's radius")
        lower, upper = (tuple(apply(sign, c, radius) for c in centre) for sign in ("sub", "add"))
        two = Number(2.0)
        squares = (apply("pow", apply("sub", _position(j), c), two) for j, c in enumerate(centre))
        cut = apply("sub", apply("pow", radius, two), total(*squares))
        for formula in (cut, *lower, *upper):
            context.scope.budget.admit(algebra.plain(formula), node.span)
        return Box(lower, upper, (cut,) if centre[1:] else ())

    def _cuts(self, node: tree.Compare) -> tuple[Formula, ...]:
        if {"<<", ">>"} & set(node.relations):
            raise error(codes.BAD_REGION, "a cut compares by `<=` or `>=`", node.span)
        if refusal := next(
            filter(None, (strict_refusal(r, node.span) for r in node.relations)), None
        ):
            raise refusal
        outer = self.context
        mentions = replace(outer.mentions, arguments=outer.mentions.arguments | set(self.axes))
        bound = {name: value for name, value in outer.bound.items() if name not in self.axes}
        context = replace(outer, mentions=mentions, bound=bound, over_rows=False, running={})
        sides = each(lambda side: self._side(side, context), node.sides)
        cuts = []
        for left, relation, right in zip(sides, node.relations, sides[1:], strict=False):
            cuts += [apply("sub", left, right)] * (relation != "<=")
            cuts += [apply("sub", right, left)] * (relation != ">=")
        return tuple(cuts)

    def _side(self, node: tree.Expr, context: Context) -> Formula:
        side = context.formula(node, "a cut")
        for leaf in dict.fromkeys(algebra.running(side)):
            if not isinstance(leaf, Argument) or leaf.name not in self.axes:
                message = f"`{leaf.name}` is not an axis of this region"
                advice = f"a cut may use {listing(self.axes)}" if self.axes else None
                raise error(codes.BAD_REGION, message, node.span, advice)
            slope = differentiate(side, leaf)
            if slope is None or varies(slope):
                message = f"a cut must be affine, and `{node.text}` is not"
                advice = "a disc is `ball((0, 0), 1)`; repeat `where` for each side of a polygon"
                raise error(codes.BAD_REGION, message, node.span, advice)
        return side

    def _bound(self, node: tree.Expr) -> Formula:
        if infinity_sign(node, self.context.scope):
            advice = "give a finite end, or `min(x)` and `max(x)` for the ends of the data"
            raise error(codes.BAD_REGION, "a region must be bounded", node.span, advice)
        return replace(self.context, over_rows=False).fixed(node, "a region's bound")

    def _point(self, node: tree.Expr) -> Box:
        point = tuple(each(self._bound, node.items if isinstance(node, tree.Tuple) else [node]))
        return Box(point, point)


def _check_size(boxes: float, axes: float, span: Span) -> None:
    if boxes > MAX_BOXES or axes > MAX_ARGUMENTS:
        message = f"a region has at most {MAX_BOXES} boxes or points, and {MAX_ARGUMENTS} axes"
        raise error(codes.TOO_LARGE, message, span)


def _alike(boxes: list[Box], node: tree.Expr) -> list[Box]:
    if len({len(box.lower) for box in boxes}) > 1:
        message = "the pieces of this region have different numbers of axes"
        raise error(codes.BAD_REGION, message, node.span)
    return boxes


def _product(factors: Sequence[list[Box]], span: Span) -> list[Box]:
    boxes = [Box((), ())]
    for factor in factors:
        _check_size(len(boxes) * len(factor), len(boxes[0].lower), span)
        after = [_position(len(boxes[0].lower) + j) for j in range(len(factor[0].lower))]
        moved = [on_axes(box, after) for box in factor]
        boxes = [
            Box(a.lower + b.lower, a.upper + b.upper, a.cuts + b.cuts) for a in boxes for b in moved
        ]
    return boxes

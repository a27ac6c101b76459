"""`then`, `unimodal` and `sigmoid`: two shapes, written out as the sides of an unknown place."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count, product

from shapedsl.diagnostics import Span
from shapedsl.model.checked import CheckedModel, Constraint, Part, Side
from shapedsl.model.forms import Variable
from shapedsl.model.formulas import Argument
from shapedsl.model.kernels import Spline, Wide
from shapedsl.model.regions import Region
from shapedsl.model.shape_words import PLACE_NOUNS, SHAPE_WORDS
from shapedsl.model.turns import open_parts
from shapedsl.semantics import codes, regions
from shapedsl.semantics.builtins import argument_named
from shapedsl.semantics.context import Context
from shapedsl.semantics.report import error, listing
from shapedsl.semantics.scope import Place, Scope
from shapedsl.syntax import tree

_OWN_REGIONS = "to choose the place yourself, give each shape a region of its own with `on`"


def is_turn(node: tree.ShapeWord) -> bool:
    entry = SHAPE_WORDS.get(node.word.name)
    return bool(node.then or node.place or (entry and entry.turn))


def claims(
    subject: tree.Expr,
    node: tree.ShapeWord,
    arguments: Sequence[str],
    context: Context,
    shaped: Callable[[tree.ShapeWord], list[Part]],
) -> list[Part]:
    """`shaped` writes out one plain word for the subject, which has these `arguments`."""
    span = replace(subject.span, end=node.span.end)
    throughout, before, after = _plain_words(node)
    axis = _axis(subject, node, arguments, span)
    noun = PLACE_NOUNS.get((before.word.name, after.word.name), "turn")
    place = _place(subject, node, noun, axis, context)

    def parts(word: tree.ShapeWord) -> list[Part]:
        entry = SHAPE_WORDS.get(word.word.name)
        along = node.along if entry and entry.order else None
        return [replace(own, written=span) for own in shaped(replace(word, along=along))]

    found = [part for word in throughout for part in parts(word)]
    for word, is_after in ((before, False), (after, True)):
        side, where = Side(place, Argument(axis), is_after), "after" if is_after else "before"
        for part in parts(word):
            if not part.form.terms:
                message = f"`{part.label}` does not depend on the fit, so nothing can change there"
                advice = "put the two shapes on a function that can bend"
                raise error(codes.BAD_TURN, message, span, advice)
            found.append(replace(part, side=side, label=f"{part.label} {where} {place.name}"))
    return found


def refuse_opposites(node: tree.Shape) -> None:
    """`and` binds more loosely than `then`, so a word that it joins holds on both sides."""
    plain = [own for own in node.words if not (own.then or own.along)]
    sides = [own for word in node.words if word.then for own in (word, word.then)]
    for word, side in product(plain, sides):
        first, second = (SHAPE_WORDS.get(own.word.name) for own in (word, side))
        if first and second and first.order == second.order and first.sign * second.sign < 0:
            message = (
                f"`{word.word.name}` holds on both sides of `then`, against `{side.word.name}`"
            )
            advice = (
                "for two shapes a side, write `f increasing then decreasing at p` and "
                "`f concave then convex at p`; if it is meant, give it a statement of its own"
            )
            raise error(codes.BAD_TURN, message, word.span, advice)


def _plain_words(
    node: tree.ShapeWord,
) -> tuple[list[tree.ShapeWord], tree.ShapeWord, tree.ShapeWord]:
    """Those that hold throughout, the one before the place, and the one after it."""

    def plain(word: str) -> tree.ShapeWord:
        return tree.ShapeWord(node.span, tree.Name(node.word.span, word), (), None)

    first, second = replace(node, then=None, place=None), node.then
    if second is None:
        if not (words := SHAPE_WORDS[node.word.name].turn):
            message = f"`at` names the place where a shape changes, and `{node.word.name}` has none"
            advice = "write, say, `f increasing then decreasing at peak`; a region follows `on`"
            raise error(codes.BAD_TURN, message, node.span, advice)
        *throughout, before, after = map(plain, words)
        return throughout, before, after
    for own in (first, second):
        entry = SHAPE_WORDS.get(own.word.name)
        if entry and not entry.may_be_side:
            cause = "has a change of its own" if entry.turn else "is not about one argument"
            advice = "write, say, `f increasing then decreasing`"
            advice = f"a constraint has one change; {_OWN_REGIONS}" if entry.turn else advice
            message = f"`{own.word.name}` {cause}, so it cannot stand beside `then`"
            raise error(codes.BAD_TURN, message, own.word.span, advice)
    if (first.word, first.operands) == (second.word, second.operands):
        message = f"`then` needs two different shapes, and both are `{first.word.name}`"
        raise error(codes.BAD_TURN, message, node.span, "leave out `then` and one of them")
    return [], first, second


def _axis(subject: tree.Expr, node: tree.ShapeWord, arguments: Sequence[str], span: Span) -> str:
    if node.along:
        return argument_named(node.along, arguments, subject.text)
    if len(arguments) != 1:
        has = listing(arguments) if arguments else "none"
        message = f"a shape changes along one argument, and `{subject.text}` has {has}"
        advice = f"add `in {arguments[0]}`" if arguments else "leave an argument open"
        raise error(codes.BAD_TURN, message, span, advice)
    return arguments[0]


def _place(
    subject: tree.Expr, node: tree.ShapeWord, noun: str, axis: str, context: Context
) -> Variable:
    """It has the subject's indices, and those of any levels that the statement is repeated for."""
    scope, own = context.scope, context.scope.mentions([subject]).indices
    indices = (*own, *(i for i in context.indices if i not in context.mentions.indices))
    if node.place:
        name = node.place.name
        if name not in scope.places and scope.is_taken(name):
            message = f"`{name}` is already the name of something else"
            advice = "`at` gives a new name to a place that the fit finds; " + _OWN_REGIONS
            raise error(codes.DECLARED_TWICE, message, node.place.span, advice)
    else:
        # No model can write such a name, and only this word comes back to it.
        names = (f"{noun}{n if n > 1 else ''}({subject.text})" for n in count(1))
        name = next(n for n in names if n not in scope.places or scope.places[n].word is node)
    first = scope.places.setdefault(name, Place(node, axis, indices))
    if first.word is node:
        scope.places[name] = Place(node, axis, indices)
    elif (first.axis, first.indices) != (axis, indices):
        message = (
            f"`{name}` is the place of a change on line {first.word.span.line} too, "
            "but along another argument or with other indices"
        )
        raise error(codes.BAD_TURN, message, node.span, "give each place a name of its own")
    return Variable(name, tuple(context.indices[index] for index in indices))


def check_side(part: Part, scope: Scope, span: Span) -> None:
    """The place must be able to run from one face of a box to the other."""
    assert part.side is not None
    region, axis = part.domain, part.side.axis
    if region is None or (isinstance(region, Region) and axis not in region.axes):
        message = (
            f"`{part.label}` does not run along `{axis.name}` itself, so it has no place there"
        )
        advice = f"put the shapes on a function that reads `{axis.name}`"
        raise error(codes.BAD_TURN, message, span, advice)
    if not isinstance(region, Region) or region.boxes[1:] or region.boxes[0].cuts:
        message = "a shape can change at an unknown place only on one interval, or one box"
        raise error(codes.BAD_TURN, message, span, "write the region as in `on [0, 5]`")
    (box,), j = region.boxes, region.axes.index(axis)
    if box.lower[j] == box.upper[j]:
        message = f"the region has no width along `{axis.name}`, so no shape can change on it"
        raise error(codes.BAD_TURN, message, span, "give it an interval, as in `on [0, 5]`")
    is_wide = sum(low != high for low, high in zip(box.lower, box.upper, strict=True)) > 1
    for name in (member.function for member in part.form.members()) if is_wide else ():
        if (kernel := scope.kernels.get(name)) and not isinstance(kernel, Spline | Wide):
            message = (
                f"in several arguments the two shapes meet along a whole line, which leaves the "
                f"kernel of `{name}` no room for its margins"
            )
            advice = "leave the kernel out, since a spline needs none; or hold the other arguments"
            raise error(codes.BAD_TURN, message, span, advice)


def merged(parts: list[Part], scope: Scope) -> list[Part]:
    """With one place for all the levels of a factor, where it leaves the shapes the same."""
    sides: dict[str, dict[Variable, set[object]]] = defaultdict(lambda: defaultdict(set))
    for part in parts:
        if part.side:
            sides[part.side.place.name][part.side.place].add((part.form, part.domain))
    alike = {
        name
        for name, own in sides.items()
        if len(own) > 1 and len({*map(frozenset, own.values())}) == 1
    }
    scope.places |= {name: replace(scope.places[name], indices=()) for name in alike}

    def shared(part: Part) -> Part:
        if not (part.side and part.side.place.name in alike):
            return part
        return replace(part, side=replace(part.side, place=Variable(part.side.place.name)))

    return [*dict.fromkeys(map(shared, parts))]


def names_written(statements: Sequence[tree.Stmt]) -> list[str]:
    stated = (own for own in statements if isinstance(own, tree.ConstraintStmt))
    return [n.name for own in stated for n in own.walk() if isinstance(n, tree.PlaceName)]


def refuse_reading(node: tree.ConstraintStmt, names: Sequence[str], scope: Scope) -> None:
    """No constraint can read a place. A column or an argument of its name is meant instead."""
    for own in node.conditions:
        if (
            isinstance(own, tree.Shape)
            and own.subject.is_word("then")
            and not scope.is_taken("then")
        ):
            advice = "leave out `and`, as in `f increasing then decreasing`"
            raise error(codes.BAD_TURN, "`then` joins two shapes by itself", own.span, advice)
    read = [*node.conditions, node.region] if names else []
    for found, is_reduced, is_selected in scope.names_in(read):
        name = found.name
        if name not in names or scope.is_taken(name) or name in scope.argument_names:
            continue
        if not (is_reduced or is_selected or regions.is_rows(node.region, scope)):
            message = f"`{name}` is a place that the fit finds, so a constraint cannot read it"
            advice = (
                f"to share it, write `at {name}` again; to keep it past 3, add a shape up to "
                "there, as in `f increasing on [0, 3]`"
            )
            raise error(codes.BAD_TURN, message, found.span, advice)


def refuse_new_sharing(asked: Sequence[Constraint], model: CheckedModel) -> None:
    """Each statement gets its verdict alone, so two could pass at places that are not the same."""
    known, seen = open_parts(model.constraints), set[Variable]()
    for constraint in asked:
        new = open_parts([constraint]).keys() - known.keys()
        for place in new & seen:
            message = f"the fit has no place `{place}`, so two statements cannot share it"
            raise error(codes.BAD_TURN, message, constraint.span, "join them by `and`")
        seen |= new

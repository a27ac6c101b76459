"""How far a model ties the members of its families to each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.levels import labelled_columns, only_level

# So many members, of which no row reads two, are a crowd. Its matrices are kept sparse.
FEWEST_IN_CROWD = 16


def tied_members(model: CheckedModel) -> dict[str, int]:
    """For each function, how many of its members a solve must treat as one dense block.

    That is all of them, but for a crowd whose members are read alone or with near neighbours.
    """
    counts = {function.name: len(function.members) for function in model.functions}
    crowds = [f for f in model.functions if counts[f.name] >= FEWEST_IN_CROWD and not f.coupling]
    if not crowds:
        return counts
    places = {member: i for function in crowds for i, member in enumerate(function.members)}
    tied = {function.name: FEWEST_IN_CROWD for function in crowds}
    for members, may_be_neighbours in _read_together(model):
        found = defaultdict(list)
        for member in (member for member in members if member in places):
            found[member.function].append(places[member])
        for name, own in found.items():
            if span := max(own) - min(own):
                tied[name] = max(tied[name], 4 * span if may_be_neighbours else counts[name])
    return {name: min(count, tied.get(name, count)) for name, count in counts.items()}


def _read_together(model: CheckedModel) -> Iterator[tuple[Iterable[Member], bool]]:
    """What each kind of row reads, and whether it is an inequality. Only those make a band."""
    for output in model.outputs:
        yield from ((members, False) for members in _by_level(output.prediction))
    for part in model.parts:
        yield (member for form in part.forms for member in form.members()), part.relation != "=="
    for objective in model.objectives:
        for term in objective.form.terms:
            atoms = Form((term,)).atoms()
            yield (atom.member for atom in atoms if isinstance(atom, Evaluation)), False


def _by_level(prediction: Form) -> list[list[Member]]:
    """The members that the rows of each group read, as `lowering` splits them."""
    curves = [(a.member, factor) for a, factor in prediction.terms if isinstance(a, Evaluation)]
    column = next((column for _, factor in curves for column in labelled_columns(factor)), None)
    found: dict[int | None, list[Member]] = defaultdict(list)
    for member, factor in curves:
        found[only_level(factor, column) if column else None].append(member)
    shared = found.pop(None, [])
    return [own + shared for own in found.values()] or [shared]

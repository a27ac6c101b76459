"""What `fit[name]` gives: a function to call, a family to index, or a variable's value."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from shapedsl.diagnostics import DataError, Diagnostic, ModelError, ShapeWarning, did_you_mean
from shapedsl.fits import answers
from shapedsl.fits.answers import On
from shapedsl.fits.lets import let_arguments, let_form, let_names
from shapedsl.model.forms import Evaluation, Form, IndexValue, Member
from shapedsl.model.formulas import ONE, Argument, Array
from shapedsl.records import codes
from shapedsl.records.record import Record
from shapedsl.records.smoothness import require_derivatives
from shapedsl.records.trajectories import is_trajectory, signals_of
from shapedsl.records.values import form_values

Value = TypeVar("Value")


class UnknownName(ModelError, KeyError):
    """The fit has nothing of this name or index."""


class FittedFunction:
    """A fitted function or one of its derivatives, in the data's units.

    Call it with one number or array for each of `arguments`, by position or by name. They
    broadcast, and NaN in gives NaN out.
    """

    def __init__(
        self,
        record: Record,
        subject: Member | str,
        arguments: tuple[str, ...],
        along: tuple[str, ...] = (),
    ) -> None:
        """`subject` is a member, or the name of a state, a control or a let.

        It is differentiated once in each name in `along`.
        """
        self._record = record
        self._subject = subject
        self.arguments = arguments
        self._along = along
        if isinstance(subject, Member):
            order = tuple(map(along.count, arguments))
            self._form = Form(((Evaluation(subject, order, tuple(map(Argument, arguments))), ONE),))
        elif signal := signals_of(record.model).get(subject):
            self._form = signal.at(Argument(signal.time), len(along))
        else:
            self._form = let_form(record, subject, arguments, along)
        require_derivatives(self._form, record.estimate)

    def __call__(self, /, *arguments: ArrayLike, **named: ArrayLike) -> Any:
        arrays = self._coordinates(arguments, named)
        points, subject = np.column_stack([array.ravel() for array in arrays]), self._question()
        subject.require_in_time(points)
        return subject.values(points).reshape(arrays[0].shape)[()]

    def diff(self, *arguments: str) -> "FittedFunction":
        """The derivative, once in each argument named. With one argument, `diff()` is enough."""
        if not arguments and len(self.arguments) > 1:
            raise _bad_call(f"`diff` needs the name of an argument of {self}")
        for name in arguments:
            if not isinstance(name, str) or name not in self.arguments:
                advice = did_you_mean(str(name), self.arguments)
                raise _bad_call(f"{self} has no argument {name!r}", advice)
        along = self._along + (arguments or self.arguments)
        return FittedFunction(self._record, self._subject, self.arguments, along)

    def integral(self, a: ArrayLike, b: ArrayLike) -> Any:
        """From `a` to `b`, which broadcast. In several arguments they are a box's two corners."""
        limits = _real_array("a", a), _real_array("b", b)
        value, caution = answers.integral(self._question(), *limits)
        if caution:
            warnings.warn(str(caution), ShapeWarning, stacklevel=2)
        return value[()]

    def inverse(
        self, y: ArrayLike | None = None, *, response: ArrayLike | None = None, on: On = None
    ) -> Any:
        """Where the function takes each value. It must be monotone on `K`, or on `on`.

        Under a link, `y` is a logit or a log, and `response` is what `predict` gives: the dose
        for a 50% response is `inverse(response=0.5)`.
        `on` is a pair of ends, a pair for each argument, or a region as a model writes it. In
        several arguments, all pairs but one have equal ends.
        """
        subject = self._question()
        if y is not None and response is None:
            levels = _real_array("y", y)
        elif y is None and response is not None:
            levels = answers.levels_of(subject, _real_array("response", response))
        else:
            raise _bad_call(f"the inverse of {self} needs either a value or `response=`")
        return answers.inverse(subject, levels, on)[()]

    def argmax(self, on: On = None) -> Any:
        """Where the function is greatest on `K`, or on `on`: a number, or a tuple for several."""
        return answers.argmax(self._question(), 1.0, on)

    def argmin(self, on: On = None) -> Any:
        """Where the function is least; see `argmax`."""
        return answers.argmax(self._question(), -1.0, on)

    def _question(self) -> answers.Subject:
        name = self._subject.function if isinstance(self._subject, Member) else self._subject
        return answers.Subject(self._record, name, str(self), self.arguments, self._form)

    def __str__(self) -> str:
        call = f"{self._subject}({', '.join(self.arguments)})"
        return f"diff({call}, {', '.join(self._along)})" if self._along else call

    def __repr__(self) -> str:
        return f"<fitted {self}>"

    def _coordinates(
        self, arguments: Sequence[ArrayLike], named: Mapping[str, ArrayLike]
    ) -> Sequence[Array]:
        rest = self.arguments[len(arguments) :]
        if len(arguments) > len(self.arguments) or named.keys() != set(rest):
            raise _bad_call(f"{self} takes one number or array for each of its arguments")
        given = [*arguments, *(named[name] for name in rest)]
        arrays = [_real_array(*pair) for pair in zip(self.arguments, given, strict=True)]
        try:
            return np.broadcast_arrays(*arrays)
        except ValueError:
            shapes = " and ".join(str(array.shape) for array in arrays)
            message = f"the arguments of {self} have shapes that do not broadcast: {shapes}"
            raise DataError(Diagnostic(codes.BAD_CALL, message)) from None


class Indexed(Mapping[Hashable, Value]):
    """The members of a family or of an indexed variable, by index value, in the order written."""

    def __init__(self, name: str, members: Mapping[tuple[IndexValue, ...], Value]) -> None:
        self._name = name
        self._members = dict(members)

    def __getitem__(self, key: Hashable) -> Value:
        index = key if isinstance(key, tuple) else (key,)
        for known, value in self._members.items():
            if len(known) == len(index) and all(map(_same_index, known, index)):
                return value
        message = f"`{self._name}` has no member {key!r}"
        advice = f"select by value: {', '.join(map(repr, self))}"
        raise UnknownName(Diagnostic(codes.UNKNOWN_NAME, message, suggestion=advice))

    def __iter__(self) -> Iterator[Hashable]:
        return (index[0] if len(index) == 1 else index for index in self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return repr(dict(zip(self, self._members.values(), strict=True)))


class FittedFamily(Indexed[FittedFunction]):
    """Called like a function, it gives a last axis with one entry for each member."""

    def __call__(self, /, *arguments: ArrayLike, **named: ArrayLike) -> Array:
        return np.stack([member(*arguments, **named) for member in self._members.values()], -1)

    def diff(self, *arguments: str) -> "FittedFamily":
        members = {index: member.diff(*arguments) for index, member in self._members.items()}
        return FittedFamily(self._name, members)

    def integral(self, a: ArrayLike, b: ArrayLike) -> Array:
        return np.stack([member.integral(a, b) for member in self._members.values()], -1)

    def inverse(
        self, y: ArrayLike | None = None, *, response: ArrayLike | None = None, on: On = None
    ) -> Array:
        members = self._members.values()
        return np.stack([member.inverse(y, response=response, on=on) for member in members], -1)

    def argmax(self, on: On = None) -> Array:
        return np.stack([member.argmax(on) for member in self._members.values()], -1)

    def argmin(self, on: On = None) -> Array:
        return np.stack([member.argmin(on) for member in self._members.values()], -1)


def look_up(record: Record, name: str) -> Any:
    for known, signal in signals_of(record.model).items():
        if known == name:
            return FittedFunction(record, name, (signal.time,))
    for function in record.model.functions:
        if function.name == name and not is_trajectory(function):
            members = {
                member.index: FittedFunction(record, member, function.arguments)
                for member in function.members
            }
            return members[()] if () in members else FittedFamily(name, members)
    variables = [declared.variable for declared in record.model.variables]
    values = {v.index: float(record.estimate.variables[v]) for v in variables if v.name == name}
    if values:
        return values[()] if () in values else Indexed(name, values)
    if name not in (names := names_in(record)):
        advice = did_you_mean(str(name), names) or f"it has {', '.join(f'`{n}`' for n in names)}"
        message = f"the fit has no function, variable or let {name!r}"
        raise UnknownName(Diagnostic(codes.UNKNOWN_NAME, message, suggestion=advice))
    if arguments := let_arguments(record, name):
        return FittedFunction(record, name, arguments)
    form = let_form(record, name, (), ())
    require_derivatives(form, record.estimate)
    return float(form_values(form, record, {}, 1)[0])


def names_in(record: Record) -> list[str]:
    functions = (f.name for f in record.model.functions if not is_trajectory(f))
    variables = (declared.variable.name for declared in record.model.variables)
    return [*dict.fromkeys([*signals_of(record.model), *functions, *variables, *let_names(record)])]


def _same_index(known: IndexValue, asked: object) -> bool:
    # Arithmetic such as 0.1 * 3 should find the member 0.3.
    if isinstance(known, str) or not isinstance(asked, int | float | np.integer | np.floating):
        return isinstance(asked, str) and known == asked
    return bool(abs(known - asked) <= 4 * np.spacing(abs(float(known))))


def _real_array(name: str, value: ArrayLike) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biufO":
            return np.where(np.ma.getmask(value), np.nan, array.astype(float))
    except (TypeError, ValueError, OverflowError):
        pass
    message = f"the argument `{name}` must be a real number or an array of them"
    raise DataError(Diagnostic(codes.BAD_CALL, message))


def _bad_call(message: str, advice: str | None = None) -> ModelError:
    return ModelError(Diagnostic(codes.BAD_CALL, message, suggestion=advice))

"""Every word of the language, with what an editor says about it.

Hover, completion, the Pygments lexer and the TextMate grammar all read these tables.
"""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from shapedsl.model import losses
from shapedsl.model.kernel_words import KERNEL_WORDS
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.syntax.words import RESERVED_WORDS


@dataclass(frozen=True)
class Word:
    """A word of the language. `usage` is model text, and `about` is Markdown."""

    usage: str
    about: str


def _words(about_by_usage: Mapping[str, str]) -> dict[str, Word]:
    """Each usage starts with its word."""
    return {re.split(r"\W", use)[0]: Word(use, about) for use, about in about_by_usage.items()}


def _call(word: str, operands: Sequence[str], about: str) -> Word:
    return Word(f"{word}({', '.join(operands)})" if operands else word, about)


STATEMENTS = _words(
    {
        'data "table.csv"': "A table. Its path is relative to the model file.",
        "param a = 0.5": "A constant, replaceable at solve time. `in {1, 10}` or `= auto` tune it.",
        "set S = [0, 1]": "A name for a region.",
        "function f(x) kernel gaussian trend linear": "An unknown function, or a family of them.",
        "kernel k(a, b, s) = 1 / (1 + dist(a, b)^2 / s^2)": "Your own kernel, of points a and b.",
        "variable b in [0, 5]": "A scalar unknown, or a family of them.",
        "let total(x) = f(x) + g(x)": "A name for an expression, usable like a function.",
        "fit y ~ f(x)": "Adds the mean loss over the rows, and a ridge, to the objective.",
        "interpolate y ~ f(x)": "The smoothest function through the rows, under the constraints.",
        "ask ec50 = inverse(f, 50)": "A named answer, which `solve` gives with its interval.",
        "minimize norm(f)": "Adds a convex expression to the objective.",
        "maximize f(0) - norm(f)^2": "Subtracts a concave expression from the objective.",
        "trajectory x(t), v(t) on [0, 1] control u(t)": "The states of an affine system.",
        "dynamics x' == v, v' == u": "The equations of a trajectory, with constant coefficients.",
        "extrapolate linear": "Continues one-argument functions and their shapes beyond the data.",
    }
)
CLAUSES = _words(
    {
        "kernel gaussian(bandwidth = 1)": "The function's kernel. The default is usually a spline.",
        "trend linear": "The unpenalized part of a function: `none`, `constant` or `linear`.",
        "coupling [[1, 0.5], [0.5, 1]]": "Gives a family the matrix-valued kernel k·M.",
        "interactions 5": "The most pairs that a wide function may have; chosen if omitted.",
        "integer": "The variable takes whole values.",
        "in": "Gives the values of a param, index or variable, or the arguments of a shape word.",
        "loss absolute": "What a residual costs; `squared` if omitted.",
        "weight w": "The weight of each row in the mean loss.",
        "ridge 1e-3": "The price of `norm(f)^2` for each function; chosen if omitted.",
        "missing keep": "Whether a row with a missing input is fitted: `keep` or `drop`.",
        "density p(x) on [1, 6]": "Fits a density by likelihood: nonnegative, with unit integral.",
        "control u(t)": "The inputs of a trajectory.",
        "on [0, 1]": "The region of the whole statement. A constraint without one holds on `K`.",
        "where x + z <= 1": "Cuts a region by an affine inequality, or chooses rows by a test.",
        "by bond": "In `sum` or `mean`, gives one value for each group of rows.",
        "and": "Joins conditions or shape words into one constraint.",
        "then decreasing": "The shape that takes over, at a place that the fit finds.",
        "at peak": "Names the place at which a shape changes.",
        "penalty 10": "Softens a constraint: adds this multiple of its violation to the objective.",
        "within 0.01": "Softens a constraint: its violation index may be this large.",
    }
)
SHAPES = {
    word: _call(word, [] if entry.sign else ["bound"], entry.about)
    for word, entry in SHAPE_WORDS.items()
}
KERNELS = {word: _call(word, entry.settings, entry.about) for word, entry in KERNEL_WORDS.items()}
LOSSES: dict[str, Word] = {
    word: _call(word, [entry.setting.name] if entry.setting else [], entry.about)
    for word, entry in losses.LOSSES.items()
}
TRENDS = _words(
    {
        "none": "Nothing is unpenalized: the ridge shrinks the function towards 0.",
        "constant": "An unpenalized constant.",
        "linear": "An unpenalized constant, and a slope in each argument.",
    }
)
MANNERS = _words(
    {
        "keep": "A missing input gets an effect of its own. The default for a wide function.",
        "drop": "A row with a missing input is left out. The default with no wide function.",
    }
)
# The clauses that take one of their own words.
CHOICES = {"loss": LOSSES, "trend": TRENDS, "missing": MANNERS}
STAR = Word("fit y ~ f(*)", "Every column that the fit does not otherwise use.")
EXTRAPOLATIONS = _words(
    {
        "constant": "Outside its interval, a function keeps its value at the nearer end.",
        "linear": "Outside its interval, a function follows its tangent at the nearer end.",
        "none": "Outside its interval, a function is its bare formula, and keeps no shape.",
    }
)
FUNCTIONS = _words(
    {
        "norm(f)": "The RKHS norm, without the trend.",
        "integral(f, [0, 1])": "The integral over a region, or between two columns.",
        "diff(f, x)": "A partial derivative; `diff(f, x, z)` is a second one.",
        "laplacian(f)": "The sum of the unmixed second derivatives.",
        "hessian(f)": "The matrix of second derivatives, for `>>` and `<<`.",
        "sum(a)": "The sum over the index in the operand, or else over the rows.",
        "mean(a)": "The mean over the index in the operand, or else over the rows.",
        "min(a)": "The least value over an index or the rows; pointwise with several operands.",
        "max(a)": "The greatest value over an index or the rows; pointwise with several operands.",
        "linear(column)": "A term of a fit: the column times an unknown coefficient.",
        "factor(column, increasing, levels)": "A term of a fit: an effect per level, in any order "
        "or in the one given.",
        "random(column)": "A term of a fit: an effect per level, shrunk towards 0, which an unseen "
        "level gets. Times a column, it gives slopes.",
        "hazard(time, status)": "The response of a fit to times that end in an event, or do not.",
        "dist(a, b)": "In a kernel, the distance between its points.",
        "dot(a, b)": "In a kernel, the inner product of its points.",
        "abs(a)": "The absolute value.",
        "sqrt(a)": "The square root.",
        "exp(a)": "The exponential.",
        "log(a)": "The natural logarithm.",
        "log2(a)": "The logarithm to base 2.",
        "log10(a)": "The logarithm to base 10.",
        "sin(a)": "The sine, in radians.",
        "cos(a)": "The cosine, in radians.",
        "tan(a)": "The tangent, in radians.",
        "tanh(a)": "The hyperbolic tangent.",
    }
)
# These mean something only in an `ask`. Anywhere else they are free for the model's own use.
QUESTIONS = _words(
    {
        "inverse(f, 50)": "In an `ask`, the place where a function has this value.",
        "argmax(f)": "In an `ask`, the place where a function is greatest.",
        "argmin(f)": "In an `ask`, the place where a function is least.",
    }
)
REGIONS = _words(
    {
        "K": "The box spanned by the values at which fits apply the function.",
        "rows": "Once for each row of the table.",
        "ball((0, 0), 1)": "The points within a radius of a centre.",
    }
)
CONSTANTS = _words(
    {
        "pi": "3.14159…",
        "inf": "No bound, in a variable's range.",
        "auto": "The param is tuned.",
        "identity": "The identity matrix.",
        "predicted <= 0.9": "In a constraint, what `predict` gives: all terms, after any link.",
    }
)
SETTINGS = _words(
    {
        "bandwidth = 1": "The kernel's length scale: one number, or one for each argument.",
        "nu = 2.5": "The smoothness of a Matérn kernel: 0.5, 1.5, 2.5, …",
        "period = 12": "The period, in the argument's units.",
        "degree = 2": "The degree of a polynomial kernel, or of a spline's pieces.",
        "knots = [0, 1, 5, 20]": "Where a spline's pieces meet, ends included; or how many.",
        "prior = term(order = 2)": "What a spline's norm measures, as a fit's choice writes it.",
        "of = x": "Makes the kernel read one argument.",
        'levels = ["low", "high"]': "The order of a factor's levels.",
    }
)
TABLE_OPTIONS = _words(
    {
        'sheet = "name"': "The sheet of a workbook, by name or by position from 1.",
        'separator = ";"': "The mark between cells, or `tab` or `space`.",
        'encoding = "shift-jis"': "The encoding of a text file.",
        "header = 1": "The line that holds the names, or `none`, or the names as text.",
        "skip = 1": "How many rows under the header to leave out.",
        "footer = 1": "How many rows at the end to leave out.",
        'decimal = ","': "The decimal mark.",
        "dates = dmy": "The order in a date: `dmy`, `mdy` or `ymd`.",
        "epoch = 1899-12-30": "The day from which numbers count, where a fit expects dates.",
        "missing = -999": "One more marker for a missing value, or a list of them.",
    }
)
SETTINGS |= TABLE_OPTIONS

_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
_RESERVED = {*RESERVED_WORDS, *FUNCTIONS, *REGIONS, *CONSTANTS, "density"}


def derivative(name: str, functions: Container[str]) -> tuple[str, int] | None:
    """("f", 2) for `d2f`."""
    match = re.fullmatch(r"d([1-9][0-9]{0,5})?(.+)", name)
    return (match[2], int(match[1] or 1)) if match and match[2] in functions else None


def column_text(name: str, declared: Container[str]) -> str | None:
    """The column as a model writes it, or None if no model can."""
    if re.search(r"[`\x00-\x1f\x7f-\x9f]", name):
        return None
    is_taken = name in _RESERVED or name in declared or derivative(name, declared)
    return name if _PLAIN_NAME.fullmatch(name) and not is_taken else f"`{name}`"

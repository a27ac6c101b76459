"""The diagnostic codes of the estimators, and the errors that carry them."""

from shapedsl.diagnostics import DataError, Diagnostic, ModelError, Span

BAD_PARAMETER = "E680"
UNSUITABLE_MODEL = "E681"
UNSUITABLE_DATA = "E682"


class SetupError(ModelError, ValueError):
    """A fault in an estimator's parameters. Code written for scikit-learn expects a ValueError."""


class SampleError(DataError, ValueError):
    """Samples that an estimator cannot use."""


def bad_parameter(message: str, advice: str | None = None, span: Span | None = None) -> SetupError:
    return SetupError(Diagnostic(BAD_PARAMETER, message, span, advice))


def unsuitable_model(message: str, span: Span | None, advice: str | None = None) -> SetupError:
    return SetupError(Diagnostic(UNSUITABLE_MODEL, message, span, advice))


def unsuitable_data(message: str, advice: str | None = None) -> SampleError:
    return SampleError(Diagnostic(UNSUITABLE_DATA, message, suggestion=advice))

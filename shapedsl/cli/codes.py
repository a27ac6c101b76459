"""Diagnostic codes and exit statuses of the command line."""

from shapedsl.diagnostics import Diagnostic, ModelError

BAD_USAGE = "E620"
OUTPUT_FAILED = "E621"
OUT_OF_MEMORY = "E622"
ALREADY_EXISTS = "E662"
MISSING_EXTRA = "E663"

SUCCESS = 0
NOT_ESTABLISHED = 1
BAD_INPUT = 2
# As a shell reports a command that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


def bad_usage(message: str, advice: str | None = None) -> ModelError:
    return ModelError(Diagnostic(BAD_USAGE, message, None, advice))


def status(is_established: bool) -> int:
    return SUCCESS if is_established else NOT_ESTABLISHED

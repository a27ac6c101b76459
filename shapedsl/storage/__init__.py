"""Saved fits, and the writing of output files."""

from shapedsl.storage.loading import load_record
from shapedsl.storage.outcomes import strict_json
from shapedsl.storage.writing import check_output, open_output

__all__ = ["check_output", "load_record", "open_output", "strict_json"]

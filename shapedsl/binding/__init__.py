"""Binding a checked model to its data, and the checks that only the data make possible."""

from shapedsl.binding.facts import Facts, gather
from shapedsl.binding.labels import read_columns
from shapedsl.binding.problems import bind_facts, with_constraints
from shapedsl.binding.settings import check_settings, formulas_of
from shapedsl.binding.traversal import columns_in, reads_data, tables_run_over, walk

__all__ = [
    "Facts",
    "bind_facts",
    "check_settings",
    "columns_in",
    "formulas_of",
    "gather",
    "read_columns",
    "reads_data",
    "tables_run_over",
    "walk",
    "with_constraints",
]

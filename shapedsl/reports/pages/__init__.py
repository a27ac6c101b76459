"""Models and fits as HTML: fragments for a notebook, and the report."""

from shapedsl.reports.pages.fragments import fit_fragment, model_fragment
from shapedsl.reports.pages.report import audit, report_page

__all__ = ["audit", "fit_fragment", "model_fragment", "report_page"]

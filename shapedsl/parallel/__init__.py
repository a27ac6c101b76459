"""Independent pieces of work, in this process, in several or on a cluster, and their progress."""

from shapedsl.parallel.cluster import check_scheduler, held
from shapedsl.parallel.deadlines import Deadline
from shapedsl.parallel.display import erase_progress, progress, progress_paused, report_progress
from shapedsl.parallel.mapping import run_each, width
from shapedsl.parallel.tasks import Pickled

__all__ = [
    "Deadline",
    "Pickled",
    "check_scheduler",
    "erase_progress",
    "held",
    "progress",
    "progress_paused",
    "report_progress",
    "run_each",
    "width",
]

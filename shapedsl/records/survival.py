"""A fitted hazard, integrated over each row's follow-up."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shapedsl.model.checked import FollowUp
from shapedsl.model.forms import Form
from shapedsl.model.formulas import Array, Values, evaluate_to
from shapedsl.model.panels import Panels
from shapedsl.model.pooling import Pool
from shapedsl.records.record import Record
from shapedsl.records.values import form_values

_FIRST_PANELS, _ACCURACY = 8, 1e-9


@np.errstate(over="ignore", invalid="ignore")
def hazards(record: Record, form: Form, follow_up: FollowUp, rows: Values, count: int) -> Pool:
    """Nodes whose weights are their shares of each row's cumulative hazard.

    Before half the shortest time the fit never read the hazard, so it may not be higher than there.
    A curve in log time could otherwise rise so fast that its integral is infinite.
    """
    earliest = record.ranges[follow_up.time][0] / 2

    def at(owners: NDArray[np.intp], times: Array) -> Values:
        return {name: own[owners] for name, own in rows.items()} | {follow_up.time: times}

    def hazard(owners: NDArray[np.intp], times: Array) -> Array:
        return np.exp(form_values(form, record, at(owners, times), len(times)))

    def read(owners: NDArray[np.intp], times: Array) -> Array:
        own, early = owners[is_early := times < earliest], times[is_early]
        is_early[is_early] = hazard(own, early) > hazard(own, 0 * early + earliest)
        return np.where(is_early, earliest, times)

    starts, ends = (evaluate_to((count,), own, rows) for own in (follow_up.entry, follow_up.time))
    edges = np.linspace(starts, ends, _FIRST_PANELS + 1)
    panels = Panels.between(np.tile(np.arange(count), len(edges)), edges.ravel())
    panels = panels.resolving(lambda owners, t: hazard(owners, read(owners, t)), _ACCURACY)
    within, times, weights = panels.rule()
    times = read(owners := panels.owner[within], times)
    places = owners, np.arange(len(times))
    shares = sparse.csr_array((weights * hazard(owners, times), places), (count, len(times)))
    return Pool(at(owners, times), len(times), shares, np.arange(count))

"""A saved fit checked for a report, with as little as can be taken on trust."""

from dataclasses import dataclass

from shapedsl.model.certificate import Certificate, Check
from shapedsl.model.checked import DEFAULT_TABLE
from shapedsl.records.fingerprints import SAMPLED
from shapedsl.records.proving import prove
from shapedsl.records.record import Record
from shapedsl.records.training import with_training_if_found
from shapedsl.reports.plots.scenes import Scene, samples_of
from shapedsl.tables import given_tables


@dataclass(frozen=True, eq=False)
class Audit:
    """`read_rows` says that the proof was repeated with `K` and other facts from the rows."""

    scene: Scene
    read_rows: bool


def audit(record: Record, data: object) -> Audit:
    """Rows that are given and do not match the fit's fingerprint are an error."""
    trained = with_training_if_found(record, data)
    names = [source.name for source in record.model.tables] or [DEFAULT_TABLE]
    tables = {**record.paths, **given_tables(names, data)}
    # A streamed table may not fit in memory.
    is_streamed = any(found.startswith(SAMPLED) for found in record.fingerprints.values())
    is_whole = bool(record.rows) and record.facts.tables_read <= tables.keys()
    read_rows = trained is not None and is_whole and not is_streamed
    certificate, _ = prove(record, None, None)
    if read_rows:
        # The page shows the saved regions, so a verdict must hold on those and on the rows' own.
        pairs = zip(certificate.checks, prove(record, None, tables)[0].checks, strict=True)
        certificate = Certificate(tuple(min(pair, key=_rank) for pair in pairs))
    samples = {} if trained is None else samples_of(trained)
    return Audit(Scene(record, certificate, samples, trained is not None), read_rows)


def _rank(check: Check) -> int:
    return ("violated", "unknown", "proved").index(check.verdict)

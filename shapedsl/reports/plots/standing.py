"""The verdict on a whole fit, as the head of a picture or a page gives it."""

from pathlib import PureWindowsPath

from shapedsl.model.certificate import Certificate, Check
from shapedsl.records.record import Record

VERDICT_COLOURS = {"proved": "#17703a", "violated": "#c81e1e", "unknown": "#a86400"}

_LONGEST_NAME = 60
_CAUTIONS = {"gap_missed": "the gap asked for was missed", "flattened": "margins flattened the fit"}


def short_name(model_name: str) -> str:
    """Without its folders, on any system, and short enough to leave room for a verdict."""
    name = PureWindowsPath(model_name).name or model_name
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def verdict_word(check: Check) -> str:
    word = {"proved": "proved", "violated": "VIOLATED", "unknown": "NOT PROVED"}[check.verdict]
    if check.verdict == "proved" and check.whole_line is not None:
        word += " on the whole line" if check.whole_line else " on its region"
    return word if check.hard else f"{word.lower()} (soft)"


def standing(record: Record, certificate: Certificate) -> tuple[str, str]:
    """The worst verdict on a hard constraint, or "none"; and a few words that say so."""
    outcome = record.outcome
    hard: list[str] = [check.verdict for check in certificate.checks if check.hard]
    verdict = next((v for v in ("violated", "unknown", "proved") if v in hard), "none")
    soft = [check.verdict for check in certificate.checks if not check.hard]
    share = f"{hard.count(verdict)} of {len(hard)} constraint{'s' * (len(hard) > 1)}"
    words = [
        {
            "violated": f"NOT PROVED, {share} violated",
            "unknown": f"NOT PROVED, {share} undecided",
            "proved": f"every {'hard ' * bool(soft)}constraint is proved",
            "none": "no hard constraint to prove",
        }[verdict]
    ]
    if count := soft.count("violated"):
        words.append(f"{count} soft constraint{'s' * (count > 1)} violated")
    if outcome.method != "hard":
        words.append(f"method {outcome.method}")
    if outcome.status in _CAUTIONS:
        words.append(_CAUTIONS[outcome.status])
    return verdict, "; ".join(words)

"""The command line that the long fuzz runs under benchmarks/ share."""

import argparse
import itertools
import signal
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path


class _TooSlow(BaseException):
    """No Exception, so that the code under test lets it through."""


def run(outcome, things, slow_seconds):
    """Try seeds in turn. The exit status is 1 if one raises, leaks a warning or is too slow."""
    parser = argparse.ArgumentParser(description=f"Damage {things} at random, and use them.")
    parser.add_argument("seconds", nargs="?", type=float, default=60, help="of processor time")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    signal.signal(signal.SIGPROF, _stop)
    end = time.process_time() + options.seconds
    seeds = itertools.takewhile(lambda _: time.process_time() < end, itertools.count(options.first))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "damaged")
        outcomes = Counter(_examine(outcome, seed, path, slow_seconds) for seed in seeds)
    print(f"{outcomes.total():,} {things}:", dict(sorted(outcomes.items())))
    return int(bool(outcomes["traceback"] or outcomes["slow"]))


def _examine(outcome, seed, path, slow_seconds):
    signal.setitimer(signal.ITIMER_PROF, slow_seconds)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            return outcome(seed, path)
    except (Exception, _TooSlow) as error:
        print(f"seed {seed}: {traceback.format_exc(limit=-4)}", flush=True)
        return "slow" if isinstance(error, _TooSlow) else "traceback"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _stop(*_):
    raise _TooSlow

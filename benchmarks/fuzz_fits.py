"""Damage saved fits at random, and load, verify and predict with them.

Usage: python benchmarks/fuzz_fits.py [SECONDS] [--first SEED]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.api.robustness import campaign
from tests.api.robustness.damaged_fits import outcome

if __name__ == "__main__":
    sys.exit(campaign.run(outcome, "saved fits", slow_seconds=15))

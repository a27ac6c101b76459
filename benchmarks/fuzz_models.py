"""Damage models at random, and solve, save and load them.

Usage: python benchmarks/fuzz_models.py [SECONDS] [--first SEED]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.api.robustness import campaign
from tests.api.robustness.damaged_models import outcome

if __name__ == "__main__":
    sys.exit(campaign.run(outcome, "models", slow_seconds=15))

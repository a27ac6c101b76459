"""Damage saved tables at random, and read them.

Usage: python benchmarks/fuzz_tables.py [SECONDS] [--first SEED]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.api.robustness import campaign
from tests.tables.mutations import outcome

if __name__ == "__main__":
    sys.exit(campaign.run(outcome, "tables", slow_seconds=1))

"""The limits of a proof: its tolerance, and the work that it may spend on one part."""

from dataclasses import dataclass

from shapedsl.model.clock import checkpoint

DEFAULT_BUDGET = 1_000_000
# Expanding the functions on a cell costs far more than subdividing a polynomial.
EXPANSION_COST = 32

RELATIVE_TOLERANCE = 1e-9
# The accuracy of the enclosures, as a share of the scale: a thousandth of the tolerance.
FINE_LEVEL = 1e-12
# The share of a level that counts towards a scale. It allows 16 to 32 steps between doubles.
LEVEL_SHARE = 2.0**-48 / RELATIVE_TOLERANCE
# Enclosing an eigenvalue, or a formula on a region, rounds more.
FORMULA_SHARE = 1e-13 / RELATIVE_TOLERANCE
# No measure of a size is believed beyond this multiple of another.
CAP = 1000.0


class UndecidedError(Exception):
    """The end of a proof that can reach no verdict. The message is the reason for the user."""


@dataclass
class Budget:
    """A count of cells."""

    limit: int
    spent: int = 0

    def spend(self, cells: int) -> bool:
        """Charge for `cells` and return True, or return False if they would pass the limit."""
        checkpoint()
        if self.spent + cells > self.limit:
            return False
        self.spent += cells
        return True

    def require(self, cells: int) -> None:
        """Charge for work without which nothing can be decided."""
        if not self.spend(cells):
            raise UndecidedError(self.excuse)

    @property
    def excuse(self) -> str:
        return f"the budget of {self.limit:,} cells ran out"

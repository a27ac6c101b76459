"""What a user holds after a solve: the fit, its functions, and answers about them."""

from shapedsl.fits.fit import Fit, load_fit, warn_caller

__all__ = ["Fit", "load_fit", "warn_caller"]

"""Regions: their cells and cuts, and integrals over them."""

"""Fitted functions that are sums of B-splines."""

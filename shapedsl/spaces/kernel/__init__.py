"""Kernel expansions."""

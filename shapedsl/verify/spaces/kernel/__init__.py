"""The space of kernel expansions."""

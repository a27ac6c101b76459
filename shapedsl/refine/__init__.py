"""Refinement: the exact optimum, squeezed between a relaxed program and a tightened one."""

"""Points, cells, and rows that are affine in the unknown functions, without any space."""

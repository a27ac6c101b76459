"""The least value of a part over its domain."""

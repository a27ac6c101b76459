"""The tolerance of a part, from the units of its terms."""

"""Proofs for sums of terms in few arguments each, at a cost that is linear in the terms."""

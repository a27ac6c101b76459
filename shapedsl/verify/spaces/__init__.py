"""Fitted functions behind one interface, with an implementation for each space."""

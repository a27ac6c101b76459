"""Trajectories of linear systems."""

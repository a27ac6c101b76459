"""The cases and the contestants of arena.py."""

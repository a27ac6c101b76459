"""The `shapedsl` command. `usage` lists its subcommands, and `entry` runs them."""

from shapedsl.cli.entry import main

__all__ = ["main"]

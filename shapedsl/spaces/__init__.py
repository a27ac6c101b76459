"""Function spaces."""

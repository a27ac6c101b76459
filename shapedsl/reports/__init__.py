"""A fit for people to read: the summary, plots and pages."""

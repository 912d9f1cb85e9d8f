"""Hub cards and plots, made from plain data such as the contents of a run's JSON files."""

"""Study files, the grid of runs, executors and the report."""

"""Studies: reading a study file, planning its runs, executing them and reporting the results."""

"""Running a study's jobs, on this machine or on Slurm."""

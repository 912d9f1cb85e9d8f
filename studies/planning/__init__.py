"""Turning a study file into the jobs that it needs. Start reading at `plan.py`."""

"""Turn the runs of a study into its report. Start at `write_report.py`."""

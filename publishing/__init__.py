"""Putting datasets, models and studies on the Hub."""

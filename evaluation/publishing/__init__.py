"""Putting folders on the Hub: what goes up, and the checks before it does."""

"""Presets, and the resolving of a config into a recipe. Nothing here loads torch."""

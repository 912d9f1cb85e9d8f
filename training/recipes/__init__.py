"""Presets, and the code that turns a command's flags into a checked recipe. Nothing here imports torch."""

"""Measuring models: metrics, predictions, baselines and analyses."""

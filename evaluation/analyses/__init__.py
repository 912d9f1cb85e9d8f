"""Analyses of what a pre-trained model has learned."""

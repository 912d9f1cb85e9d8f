"""Faster forward passes over the stock modules' weights.

Imports here are never lazy, since `torch.compile` cannot follow those.
"""

"""Architectures and objectives, loading and saving models, their forward passes, and the devices that they run on."""

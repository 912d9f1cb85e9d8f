"""Loading and saving models, their fast forward passes, and the devices that they run on."""

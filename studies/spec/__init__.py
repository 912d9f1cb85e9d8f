"""Reading and checking a study file."""

"""Pre-training corpora: generated from a language, read from a built dataset, cut from natural text, or mixed."""

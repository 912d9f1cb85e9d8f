"""Tokenizers, token ids, and the token counts of a reference text."""

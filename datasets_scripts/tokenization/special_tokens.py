"""The layout of ids that every prelingual model shares. A language's integer `k` is id `k + FIRST_ID`."""

SPECIALS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
BOS, PAD, EOS, UNK, MASK = range(len(SPECIALS))
FIRST_ID = len(SPECIALS)
SEPARATOR = EOS - FIRST_ID
"""As a language's integer: what fine-tuning puts between two sentences, and the only special token of a row."""
POSITIONS = 128
"""Of a new model, unless its rows need more."""
MAX_POSITIONS = 16_384
MAX_SYMBOLS = 16_000
SEGMENT = 2**24
"""For a model that tells the two texts of a pair apart, a token's id has its type times this added to it."""

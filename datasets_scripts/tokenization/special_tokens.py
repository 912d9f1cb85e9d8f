"""The special tokens and id limits that all prelingual models share. A language's integer `k` has id `k + FIRST_ID`."""

SPECIALS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
BOS, PAD, EOS, UNK, MASK = range(len(SPECIALS))
FIRST_ID = len(SPECIALS)
"""The first id that is not a special token."""
SEPARATOR = EOS - FIRST_ID
"""`</s>` written as a language's integer. Fine-tuning puts it between two sentences, and it is the only special token
that a language's row may contain.
"""
POSITIONS = 128
"""The number of positions of a new model, unless its rows need more."""
MAX_POSITIONS = 16_384
"""The largest number of positions that a model can be given."""
MAX_SYMBOLS = 16_000
"""The length of the longest row that pre-training, or a task of symbols, accepts."""
TOKEN_TYPE_OFFSET = 2**24
"""For a model with token type embeddings, `token_type_id * SEGMENT` is added to each id, so one array holds both."""

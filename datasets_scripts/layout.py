"""The layout of ids that every prelingual model shares. A language's integer `k` is id `k + FIRST_ID`."""

SPECIALS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
BOS, PAD, EOS, UNK, MASK = range(len(SPECIALS))
FIRST_ID = len(SPECIALS)
POSITIONS = 128

"""Random streams that share nothing, however close their seeds are."""

from zlib import crc32

import numpy as np


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """The generator for one purpose (a split, the masks) and one place in it (a block, a step)."""
    sequence = np.random.SeedSequence(seed, spawn_key=(crc32(purpose.encode()), *indices))
    return np.random.Generator(np.random.PCG64(sequence))


def part_seed(seed: int, number: int) -> int:
    """For one part of a mixture."""
    return int(stream(seed, "part", number).integers(2**32 - 1))

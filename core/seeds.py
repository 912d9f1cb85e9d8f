"""Random number streams that are independent of each other, even when their seeds are consecutive."""

from zlib import crc32

lazy import numpy as np  # the configs import MAX_SEED, and `--help` should not wait for NumPy

MAX_SEED = 2**32 - 1


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """Return the generator for one purpose, such as a split or the masks.

    `indices`, such as the number of a block or a step, select independent generators within that purpose.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(crc32(purpose.encode()), *indices))
    return np.random.Generator(np.random.PCG64(sequence))


def part_seed(seed: int, number: int) -> int:
    """Derive the seed of one part of a mixture from the mixture's seed."""
    return int(stream(seed, "part", number).integers(MAX_SEED))

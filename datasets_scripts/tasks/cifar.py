"""The task `cifar10`: classifying an image from the sequence of its grey values."""

import io
from typing import Any

import numpy as np
lazy from PIL import Image

from prelingual.console import note
from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.tasks.base import VALIDATION_SHARE
from prelingual.datasets_scripts.tasks.examples import Examples, Holdout
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.errors import InputError, require

SIDE = 32
GREY_WEIGHTS = np.array([0.2989, 0.5870, 0.1140])


class Cifar10(SymbolTask):
    name = folder = "cifar10"
    hub = HubDataset("uoft-cs/cifar10")
    summary = "What a 32 × 32 picture shows, from its 1,024 grey values row by row (Krizhevsky 2009; Tay et al. 2021)."
    example = (
        "import numpy as np\n\n"
        "picture = np.full((32, 32, 3), 128)  # red, green and blue, from 0 to 255\n"
        f"grey = np.rint(picture @ {GREY_WEIGHTS.tolist()}).astype(int)\n"
        'text = " ".join(map(str, grey.ravel()))'
    )
    rows = {"train": 45_000, "validation": 5000, "test": 10_000}
    typical_tokens = SIDE * SIDE
    alphabet = tuple(map(str, range(256)))
    classes = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
    text_columns = (("img", "image"),)

    def parse_symbols(self, location: str, cell: Any) -> bytes:
        """Decode an image, and return its grey values row by row."""
        stored: Any = cell.get("bytes") if isinstance(cell, dict) else cell
        require(
            isinstance(stored, bytes), f"{location}: img holds no image. It must have the bytes of a PNG or JPEG file."
        )
        try:
            image = Image.open(io.BytesIO(stored), formats=("PNG", "JPEG", "BMP", "WEBP"))
            require(
                image.size == (SIDE, SIDE), f"{location}: the image is {image.width} × {image.height}, not 32 × 32."
            )
            require(not image.mode.startswith("I"), f"{location}: the image has more than 8 bits per channel.")
            return np.rint(np.asarray(image.convert("RGB")) @ GREY_WEIGHTS).astype(np.uint8).tobytes()
        except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
            raise InputError(f"{location}: img is not a complete 32 × 32 PNG, JPEG, BMP or WebP image.") from None

    def choose_validation(self, rows: Examples) -> Holdout:
        """Hold out the last tenth of the rows, as Long Range Arena does.

        If the file is sorted by class, that would remove whole classes from training. Then the last tenth of each class
        is held out.
        """
        require(len(rows) >= 20, f"{len(rows)} training images are too few to keep a tenth for validation.")
        ranks, held = _last_tenth(len(rows))
        if set(rows.labels[held]) != set(rows.labels[~held]) and len(rows) >= 1000:
            note("The training images are sorted by class, so validation is the last tenth of each class.")
            for members in (np.flatnonzero(rows.labels == label) for label in range(len(self.classes))):
                ranks[members], held[members] = _last_tenth(len(members))
        return Holdout(ranks, held)


def _last_tenth(count: int) -> Holdout:
    """Hold out the last tenth of `count` rows. Ranks fall from 1 to 0, so they compare across classes of any size."""
    return Holdout(np.linspace(1, 0, count), np.arange(count) >= round((1 - VALIDATION_SHARE) * count))

import io
from typing import Any

import numpy as np
lazy from PIL import Image

from prelingual.console import note
from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.tasks.base import VALIDATION_SHARE
from prelingual.datasets_scripts.tasks.examples import Draw, Examples
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.errors import InputError, require

SIDE = 32
GREY = np.array([0.2989, 0.5870, 0.1140])


class Cifar10(SymbolTask):
    name = folder = "cifar10"
    hub = HubDataset("uoft-cs/cifar10")
    summary = "What a 32 × 32 picture shows, from its 1,024 grey values row by row (Krizhevsky 2009; Tay et al. 2021)."
    example = (
        "import numpy as np\n\n"
        "picture = np.full((32, 32, 3), 128)  # red, green and blue, from 0 to 255\n"
        f"grey = np.rint(picture @ {GREY.tolist()}).astype(int)\n"
        'text = " ".join(map(str, grey.ravel()))'
    )
    rows = {"train": 45_000, "validation": 5000, "test": 10_000}
    typical_tokens = SIDE * SIDE
    alphabet = tuple(map(str, range(256)))
    classes = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
    text_columns = (("img", "image"),)

    def symbols(self, place: str, cell: Any) -> bytes:
        stored: Any = cell.get("bytes") if isinstance(cell, dict) else cell
        require(
            isinstance(stored, bytes), f"{place}: img holds no image. It must have the bytes of a PNG or JPEG file."
        )
        try:
            image = Image.open(io.BytesIO(stored), formats=("PNG", "JPEG", "BMP", "WEBP"))
            require(image.size == (SIDE, SIDE), f"{place}: the image is {image.width} × {image.height}, not 32 × 32.")
            require(not image.mode.startswith("I"), f"{place}: the image has more than 8 bits to a pixel's channel.")
            return np.rint(np.asarray(image.convert("RGB")) @ GREY).astype(np.uint8).tobytes()
        except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
            raise InputError(f"{place}: img is no whole PNG, JPEG, BMP or WebP image of 32 × 32.") from None

    def draw_validation(self, rows: Examples) -> Draw:
        """The last tenth, as in Long Range Arena. In a file that is sorted, that would leave out whole classes."""
        require(len(rows) >= 20, f"{len(rows)} training images are too few to keep a tenth for validation.")
        ranks, held = _last_tenth(len(rows))
        if set(rows.labels[held]) != set(rows.labels[~held]) and len(rows) >= 1000:
            note("The training images are sorted by class, so validation is the last tenth of each class.")
            for members in (np.flatnonzero(rows.labels == label) for label in range(len(self.classes))):
                ranks[members], held[members] = _last_tenth(len(members))
        return Draw(ranks, held)


def _last_tenth(count: int) -> Draw:
    """Ranks fall from 1 to 0, so that those of classes of any size can be compared."""
    return Draw(np.linspace(1, 0, count), np.arange(count) >= round((1 - VALIDATION_SHARE) * count))

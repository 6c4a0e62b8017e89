"""Jet images, stored as lists of non-zero pixels until a dense array is requested."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import awkward as ak
import numpy as np
from awkward.contents import Content, ListOffsetArray, NumpyArray, RecordArray

from ..errors import JetsymError
from ..kernels import map_blocks
from ..kernels.images import bin_particles, fill_dense_images
from ..kernels.jit import Array
from .adapter import get_layout, map_lists
from .jets import Jets
from .particles import convert_to_numpy
from .spec import NUMBER_PATTERN, Spec, format_number, parse_number, set_frozen_fields
from .validation import allocate_output, validate_choice, validate_integer, validate_positive

DEFAULT_PIXELS = 72
CHANNELS = {"color": ("charged_pt", "neutral_pt", "charged_count"), "pt": ("pt",)}
_MAX_PIXELS = 1024


@dataclass(frozen=True)
class Image(Spec):
    """A square image with `pixels` per side that spans `width` in η and φ. The default width is twice the radius."""

    pixels: int = DEFAULT_PIXELS
    width: float | None = None
    channels: str = "color"

    pattern = rf"image(_pt)?(?:_px(\d+))?(?:_w({NUMBER_PATTERN}))?"

    def __post_init__(self) -> None:
        validate_choice("channels", self.channels, CHANNELS)
        width = None if self.width is None else validate_positive("width", self.width)
        set_frozen_fields(self, pixels=validate_integer("pixels", self.pixels, 1, _MAX_PIXELS), width=width)

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        pt, pixels, width = match.groups()
        return cls(int(pixels or DEFAULT_PIXELS), parse_number(width) if width else None, "pt" if pt else "color")

    @property
    def name(self) -> str:
        channels = "_pt" if self.channels == "pt" else ""
        pixels = "" if self.pixels == DEFAULT_PIXELS else f"_px{self.pixels}"
        return f"image{channels}{pixels}" + ("" if self.width is None else f"_w{format_number(self.width)}")

    def get_width(self, radius: float | None) -> float:
        """Return the image width for jets of `radius`."""
        return self.width or 2 * validate_positive("radius", radius)

    def bin_jets(self, jets: Jets) -> tuple[Array, ...]:
        """Return the result of `bin_particles` for one block of jets."""
        charged = jets.charge != 0 if self.channels == "color" else None
        return bin_particles(*jets.buffers, charged, self.pixels, self.get_width(jets.radius))

    @property
    def irc_safe(self) -> bool:
        return self.channels == "pt"

    @property
    def needs_radius(self) -> bool:
        return self.width is None

    @property
    def particle_fields(self) -> tuple[str, ...]:
        return ("charge",) if self.channels == "color" else ()


class SparsePixels(NamedTuple):
    """Non-zero pixels. Jet j has those in `offsets[j]:offsets[j + 1]`, in the order of their hardest particles."""

    offsets: Array
    row: Array
    column: Array
    values: Array
    """[pixel, channel]. An invalid jet has one NaN pixel."""


def compute_sparse_pixels(jets: Jets, image: Image) -> SparsePixels:
    """Compute the non-zero pixels of each jet."""
    return concatenate_pixels(map_blocks(lambda start, stop: image.bin_jets(jets[start:stop]), jets.offsets), image)


def concatenate_pixels(blocks: Iterable[tuple[Array, ...]], image: Image) -> SparsePixels:
    """Concatenate the results of `image.bin_jets` for consecutive blocks of jets."""
    no_indices, channel_count = np.empty(0, np.int16), len(CHANNELS[image.channels])
    initial = np.zeros(1, np.int64), no_indices, no_indices, np.empty((0, channel_count), np.float32)
    counts, row, column, values = map(np.concatenate, zip(initial, *blocks, strict=True))
    return SparsePixels(np.cumsum(counts), row, column, values)


def create_sparse_layout(sparse_pixels: SparsePixels, image: Image) -> Content:
    """Convert sparse pixels to a list of pixel records for each jet."""
    columns = [
        NumpyArray(np.ascontiguousarray(array))
        for array in (sparse_pixels.row, sparse_pixels.column, *sparse_pixels.values.T)
    ]
    pixels = RecordArray(columns, ["row", "column", *CHANNELS[image.channels]], parameters={"pixels": image.pixels})
    return ListOffsetArray(ak.index.Index64(sparse_pixels.offsets), pixels)


def create_dense_layout(sparse_pixels: SparsePixels, pixels: int) -> Content:
    """Convert sparse pixels to an array of type `jets * channels * pixels * pixels`."""
    images = allocate_output(
        (len(sparse_pixels.offsets) - 1, sparse_pixels.values.shape[1], pixels, pixels),
        "Pass fewer jets or fewer pixels, or keep the images sparse.",
    )
    map_blocks(
        lambda start, stop: fill_dense_images(
            sparse_pixels.offsets[start : stop + 1], *sparse_pixels[1:], images[start:stop]
        ),
        sparse_pixels.offsets,
    )
    return NumpyArray(images).to_RegularArray()


def dense_images(sparse: ak.Array, *, pixels: int | None = None) -> ak.Array:
    """Convert sparse images to dense ones.

    Args:
        sparse: Lists of non-zero pixels, as `images(sparse=True)` returns and friend files store.
        pixels: The number of pixels per side. The default is the `pixels` parameter of `sparse`, or 72 if it has none.

    Returns:
        An array of type `... * channels * pixels * pixels`.

    Raises:
        JetsymError: If `sparse` does not hold pixels, a pixel is out of range, or the result exceeds the memory.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> sparse = jetsym.images(parts, radius=0.4, pixels=8, channels="pt", sparse=True)
        >>> print(jetsym.dense_images(sparse).type)
        1 * 1 * 8 * 8 * float32
    """
    layout = get_layout(sparse)
    available_fields = set(layout.fields or ())
    channels = next((names for names in CHANNELS.values() if available_fields >= {"row", "column", *names}), None)
    if channels is None:
        raise JetsymError(
            f"sparse does not hold pixels. Its fields are: {', '.join(sorted(available_fields)) or 'none'}."
        )
    size = Image((layout.purelist_parameter("pixels") or DEFAULT_PIXELS) if pixels is None else pixels).pixels

    def densify_lists(lists: ListOffsetArray) -> Content:
        row, column, *values = (convert_to_numpy(lists.content[name], name) for name in ("row", "column", *channels))
        if not all(index.min(initial=0) >= 0 and index.max(initial=0) < size for index in (row, column)):
            raise JetsymError(f"Some pixels lie outside an image of {size} per side. Pass the correct size as pixels=.")
        stacked = np.stack(values, axis=1, dtype=np.float32)
        return create_dense_layout(
            SparsePixels(np.asarray(lists.offsets), row.astype(np.int16), column.astype(np.int16), stacked), size
        )

    return map_lists(sparse, ["row", "column", *channels], densify_lists)

"""Jet images, as lists of non-zero pixels and as dense arrays."""

import numpy as np

from .jit import Array, jit


@jit
def bin_particles(
    offsets: Array, z: Array, x: Array, y: Array, charged: Array | None, pixels: int, width: float
) -> tuple[Array, Array, Array, Array]:
    """Return each jet's number of non-zero pixels, and their rows, columns and values[pixel, channel].

    The channels are charged pT, neutral pT and charged count or, if `charged` is None, pT only. A jet without particles
    gets one NaN pixel.
    """
    jet_count, channel_count = len(offsets) - 1, 1 if charged is None else 3
    capacity = offsets[-1] - offsets[0] + jet_count
    counts, rows, columns = np.empty(jet_count, np.int64), np.empty(capacity, np.int16), np.empty(capacity, np.int16)
    values = np.zeros((capacity, channel_count), np.float32)
    output_indices = np.full(pixels * pixels, -1, np.int32)  # the latest output index of each pixel
    scale, centre_offset, pixel_count = pixels / width, pixels // 2 + 0.5, 0
    for jet in range(jet_count):
        first_index, z_in_image = pixel_count, 0.0
        if offsets[jet] == offsets[jet + 1]:
            rows[pixel_count] = columns[pixel_count] = pixels // 2
            for channel in range(channel_count):
                values[pixel_count, channel] = np.nan
            pixel_count += 1
        for i in range(np.uint64(offsets[jet]), np.uint64(offsets[jet + 1])):
            row, column = x[i] * scale + centre_offset, y[i] * scale + centre_offset
            if not (0 <= row < pixels and 0 <= column < pixels):
                continue
            pixel = np.uint64(int(row) * pixels + int(column))
            is_new = output_indices[pixel] < first_index
            output_index = np.uint64(pixel_count if is_new else output_indices[pixel])
            output_indices[pixel], rows[output_index], columns[output_index] = output_index, int(row), int(column)
            pixel_count += is_new
            z_in_image += z[i]
            if charged is None:
                values[output_index, 0] += z[i]
            else:
                values[output_index, np.uint64(not charged[i])] += z[i]
                values[output_index, 2] += charged[i]
        for output_index in range(np.uint64(first_index), np.uint64(pixel_count)):
            for channel in range(min(channel_count, 2)):
                values[output_index, channel] *= np.float32(1) / np.float32(z_in_image)
        counts[jet] = pixel_count - first_index
    return counts, rows[:pixel_count], columns[:pixel_count], values[:pixel_count]


@jit
def fill_dense_images(offsets: Array, rows: Array, columns: Array, values: Array, images: Array) -> None:
    """Write sparse pixels into zeroed images[jet, channel, row, column]. A NaN pixel makes its whole image NaN."""
    for jet in range(len(images)):
        for i in range(offsets[jet], offsets[jet + 1]):
            if np.isnan(values[i, 0]):
                images[jet].fill(np.nan)
                break
            for channel in range(values.shape[1]):
                images[jet, channel, rows[i], columns[i]] = values[i, channel]

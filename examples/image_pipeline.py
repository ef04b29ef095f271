"""Develops a 16-bit sensor image: dark subtraction, a median filter, equalization and edges."""

import sys
from pathlib import Path

import numpy as np

import vyre
from vyre import In, Out, i16, u8, u16

HEIGHT = 240
WIDTH = 320
LEVELS = 1 << 16


@vyre.elementwise
def subtract_dark_frame(raw: u16, dark: u16) -> u16:
    return raw - min(raw, dark)


@vyre.function
def load_clamped(image: In, y: int, x: int) -> int:
    """Return the pixel of `image` that is nearest to (`y`, `x`)."""
    height, width = image.shape
    return int(image[min(max(y, 0), height - 1), min(max(x, 0), width - 1)])


@vyre.function
def sort_three(a: int, b: int, c: int) -> tuple[int, int, int]:
    return min(a, b, c), max(min(a, b), min(max(a, b), c)), max(a, b, c)


@vyre.kernel
def filter_median(image: In[u16, 2], out: Out[u16, 2]) -> None:
    """Replace each pixel by the median of its 3 by 3 neighborhood, which removes hot pixels."""
    x = vyre.invocation_id(0)
    y = vyre.invocation_id(1)
    rows = [[load_clamped(image, y + dy, x + dx) for dx in (-1, 0, 1)] for dy in (-1, 0, 1)]
    lows, middles, highs = zip(*[sort_three(*row) for row in rows], strict=True)
    out[y, x] = sort_three(max(lows), sort_three(*middles)[1], min(highs))[1]


@vyre.kernel
def equalize(image: In[u16, 2], cumulative_counts: In[vyre.u32], out: Out[u8, 2]) -> None:
    x = vyre.invocation_id(0)
    y = vyre.invocation_id(1)
    out[y, x] = int(cumulative_counts[image[y, x]]) * 255 // image.size


@vyre.kernel
def compute_laplacian(image: In[u8, 2], out: Out[i16, 2]) -> None:
    x = vyre.invocation_id(0)
    y = vyre.invocation_id(1)
    offsets = (0, 1), (1, 0), (0, -1), (-1, 0)
    out[y, x] = sum(load_clamped(image, y + dy, x + dx) - i16(image[y, x]) for dy, dx in offsets)


@vyre.elementwise
def sharpen(pixel: u8, laplacian: i16) -> u8:
    return u8(np.clip(pixel - laplacian // 4, 0, 255))


def develop_on_device(raw: np.ndarray, dark: np.ndarray) -> np.ndarray:
    signal = subtract_dark_frame(vyre.to_device(raw), vyre.to_device(dark))
    filter_median[WIDTH, HEIGHT](signal, clean := vyre.empty(raw.shape, dtype=u16))
    counts = vyre.ops.stats.histogram(clean, LEVELS, (0, LEVELS))
    gray = vyre.empty(raw.shape, dtype=u8)
    equalize[WIDTH, HEIGHT](clean, vyre.ops.scan.prefix_sum(counts), gray)
    compute_laplacian[WIDTH, HEIGHT](gray, laplacian := vyre.empty(raw.shape, dtype=i16))
    return np.asarray(sharpen(gray, laplacian))


def develop_with_numpy(raw: np.ndarray, dark: np.ndarray) -> np.ndarray:
    def get_neighborhoods(image: np.ndarray) -> np.ndarray:
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
        return windows.reshape(*image.shape, 9)

    clean = np.sort(get_neighborhoods(raw - np.minimum(raw, dark)))[..., 4]
    gray = np.bincount(clean.ravel(), minlength=LEVELS).cumsum()[clean] * 255 // clean.size
    laplacian = get_neighborhoods(gray) @ [0, 1, 0, 1, -4, 1, 0, 1, 0]
    return np.asarray(np.clip(gray - laplacian // 4, 0, 255), np.uint8)


rng = np.random.default_rng(1)
rows, columns = np.ogrid[:HEIGHT, :WIDTH]
scene = 25_000 * (1 + np.cos(np.hypot(rows - 100, columns - 180) / 9)) * columns / WIDTH
dark = rng.poisson(500, scene.shape).astype(np.uint16)
raw = rng.poisson(scene + 500).astype(np.uint16)
raw[rng.random(raw.shape) < 0.01] = LEVELS - 1

pixels = develop_on_device(raw, dark)
assert np.array_equal(pixels, develop_with_numpy(raw, dark))
path = Path(sys.argv[1] if len(sys.argv) > 1 else "image_pipeline.pgm")
path.write_bytes(f"P5 {WIDTH} {HEIGHT} 255\n".encode() + pixels.tobytes())
print(f"wrote {path}")

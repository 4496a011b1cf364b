"""Finding, reading and writing picture files."""

from __future__ import annotations

import io
import os
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from runtime.errors import InputError
from runtime.files import write_whole
from runtime.frames import MAX_PIXELS

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})

# MAX_PIXELS is enforced in place of Pillow's own limit, and a file that it cannot read ends in one error of ours.
warnings.filterwarnings("ignore", module=r"PIL\.")


def natural_key(path: Path | str) -> list[str | int]:
    """Sorts 2.jpg before 10.jpg, which keeps neighbouring frames next to each other."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path).casefold()))]


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The files below `folder` in natural order, without hidden ones such as `._a.jpg`."""
    found, seen = [], set()
    for directory, children, names in os.walk(folder, followlinks=True):
        seen.add(real := Path(directory).resolve())
        children[:] = [c for c in children if not c.startswith((".", "__MACOSX")) and (real / c).resolve() not in seen]
        found += [Path(directory, name) for name in names if name[0] != "." and Path(name).suffix.lower() in suffixes]
    return sorted(found, key=natural_key)


@contextmanager
def open_image(path: Path, embedded: bytes | None = None) -> Iterator[Image.Image]:
    """Open `path`, or the bytes embedded in it. A failure to decode inside the block names the file."""
    try:
        with Image.open(path if embedded is None else io.BytesIO(embedded)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not an image, or empty") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error})") from error


def read_image(path: Path, embedded: bytes | None = None) -> np.ndarray:
    """uint8 BGR or grey, upright by its EXIF tag. Alpha is dropped and 16 bits keep their top 8, as in OpenCV."""
    with open_image(path, embedded) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise InputError(f"{path}: has floating-point pixels of unknown range; save it with 8 or 16 bits")
        if image.mode.startswith("I"):
            return (np.asarray(image) >> 8).astype(np.uint8)
        if image.mode in ("1", "L", "LA"):
            return np.array(image.convert("L"))
        # Pillow copies twice on the way to an array, which is cheap only while a strip stays in the cache.
        pixels, rows = np.empty((image.height, image.width, 3), np.uint8), 1 + 2**19 // image.width
        for top in range(0, image.height, rows):
            strip = image if rows >= image.height else image.crop((0, top, image.width, min(top + rows, image.height)))
            rgb = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
            cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR, dst=pixels[top : top + rows])
        return pixels


def encode_image(name: Path | str, image: np.ndarray) -> bytes:
    """In the format that the name's suffix stands for."""
    if (suffix := Path(name).suffix.lower()) not in IMAGE_SUFFIXES:
        raise InputError(f"{name}: a picture's name must end in .png or .jpg")
    return cv2.imencode(suffix, image)[1].tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    """Unlike cv2.imwrite, this takes any path on Windows and raises when it fails."""
    write_whole(path, encode_image(path, image), durable=False)


def is_grey(image: np.ndarray) -> bool:
    """True also for a grey picture that was saved in colour, with a codec's slight tint."""
    if image.ndim == 2 or image.shape[2] == 1:
        return True
    sample = image[:: 1 + image.shape[0] // 128, :: 1 + image.shape[1] // 128].astype(np.int16)
    return bool(np.abs(sample - sample[..., 1:2]).max() <= 4)


def as_bgr(image: np.ndarray) -> np.ndarray:
    return image if image.shape[2:] == (3,) else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def encode_mask(mask: np.ndarray, colours: list[list[int]]) -> bytes:
    """A palette PNG: the values are class indices, and a viewer shows the classes' colours."""
    palette = np.full((256, 3), (224, 224, 192), np.uint8)
    palette[: len(colours)] = colours
    image = Image.fromarray(mask)
    image.putpalette(palette.tobytes())
    image.save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()

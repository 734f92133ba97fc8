"""Image files, read by Pillow and converted to one shape."""

import contextlib
import itertools
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from hpo.data.dataset import Array
from hpo.data.limits import MAX_IMAGE_PIXELS, check_memory
from hpo.data.parts import Part, Parts, Role
from hpo.data.progress import report_progress
from hpo.data.readers.image_layout import find_labelled_images
from hpo.data.rules import RULES
from hpo.errors import UsageError
from hpo.machine import get_cpu_count
from hpo.settings.data import DataSource, parse_dimensions

# Not every format that Pillow knows: for some it would start another program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_READ_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError)
_SIXTEEN_BITS = re.compile(r"I;16|;16[BLN]")  # of raw modes; a BMP's BGR;16 is bits per pixel
DEFAULT_SIDE = 64
_MIN_GRAY_LEVELS = 16
_MIN_THREADED_BYTES = 20_000  # smaller files are bound by the GIL
_BLOCK_IMAGES = 64  # between two progress reports
_SAMPLE_IMAGES = 100
_MAX_LISTED_FILES = 100


@dataclass(frozen=True)
class _PixelFormat:
    shape: tuple[int, ...]  # height and width, and for colour 3
    is_raw: bool = False  # float32 with the values of files that have over 8 bits; else uint8


class _Header(NamedTuple):
    size: tuple[int, int]  # height and width, with the EXIF orientation applied
    is_color: bool
    is_deep_gray: bool


@dataclass(frozen=True)
class _DecodedImages:
    x: Array
    headers: dict[str, _Header] = field(default_factory=dict)  # by file
    errors: dict[str, str] = field(default_factory=dict)
    multipage_files: list[str] = field(default_factory=list)
    narrowed_indices: list[int] = field(default_factory=list)  # from 16 bits to 8


def read_image_directory(
    directory: Path, source: DataSource, training: Part | None, notes: list[str]
) -> Parts:
    """`training` is the training part, if these are validation or test images."""
    classes = set(map(str, training.labels.tolist())) if training else set()
    found = find_labelled_images(directory, notes, source.class_depth, classes)
    files = {role: images.files for role, images in found.items()}
    pixels, is_raw = read_image_splits(files, source.image_size, training, notes)
    return {
        role: Part(
            str(images.root),
            pixels[role],
            np.array(images.labels, object),
            from_image_files=True,
            raw_pixels=is_raw,
            row_ids=np.array(images.files),
            groups=np.unique_inverse(images.subjects).inverse_indices if images.subjects else None,
        )
        for role, images in found.items()
    }


def read_image_splits(
    files: Mapping[Role, Sequence[str]], size: str | None, training: Part | None, notes: list[str]
) -> tuple[dict[Role, Array], bool]:
    """Each role's pixels, and if they are raw. `training` or the first role sets the format."""
    all_files = [file for listed in files.values() for file in listed]
    if training and isinstance(training.x, np.ndarray) and training.x.ndim > 2:
        images = _decode_images(all_files, _PixelFormat(training.x.shape[1:], training.raw_pixels))
    else:
        images = _decode_in_chosen_format(all_files, next(iter(files.values())), size, notes)
    x, narrowed = _require_pixels(images, notes), images.narrowed_indices
    if narrowed and RULES.get().extends_file_layouts:
        example = f"{len(narrowed):,}, such as {all_files[min(narrowed)]}"
        if max(x[index].max() for index in narrowed) < _MIN_GRAY_LEVELS:
            raise UsageError(
                f"The 16-bit images ({example}) are in colour or among 8-bit ones, and use too "
                "little of their range to be read as 8 bits. Give them as an NPZ file, which keeps "
                "every value."
            )
        notes.append(f"16-bit images of which the upper 8 bits are read: {example}.")
    ends = list(itertools.accumulate(map(len, files.values())))
    return dict(zip(files, np.split(x, ends[:-1]), strict=True)), x.dtype != np.uint8


def read_images(
    files: Sequence[str],
    shape: tuple[int, ...],
    is_raw: bool = False,
    notes: list[str] | None = None,
) -> Array:
    """Pixels in the format of a model's training images."""
    images = _decode_images(files, _PixelFormat(shape, is_raw))
    return _require_pixels(images, [] if notes is None else notes)


def _require_pixels(images: _DecodedImages, notes: list[str]) -> Array:
    if errors := images.errors:
        lines = "".join(
            f"\n  {file}: {errors[file]}" for file in sorted(errors)[:_MAX_LISTED_FILES]
        )
        raise UsageError(f"Cannot read {len(errors):,} of {len(images.x):,} images:{lines}")
    if files := images.multipage_files:
        notes.append(
            f"Multi-page or animated files, of which the first page is read: {len(files):,}, such "
            f"as {min(files)}."
        )
    return images.x


@contextlib.contextmanager
def _open_image(file: str) -> Iterator[ImageFile.ImageFile]:
    size_error = ValueError(f"an image may have at most {MAX_IMAGE_PIXELS:,} pixels")
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise size_error
            yield image
    except Image.DecompressionBombError as error:
        raise size_error from error
    except UnidentifiedImageError as error:
        raise ValueError("it is empty, or in no supported image format") from error


def _is_deep_gray(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _read_header(image: Image.Image) -> _Header:
    # Pillow has applied a TIFF's orientation, and would decode a PNG to find one after its pixels.
    if is_current := RULES.get().extends_file_layouts:
        has_exif = image.format != "TIFF" and (image.format != "PNG" or "exif" in image.info)
    else:
        has_exif = image.format != "PNG"
    is_rotated = has_exif and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    size = image.size if is_rotated else (image.height, image.width)
    return _Header(size, Image.getmodebase(image.mode) != "L", is_current and _is_deep_gray(image))


def _read_headers(files: Sequence[str]) -> list[_Header]:
    """Unreadable files are omitted here, and reported when they are decoded."""
    headers = []
    with warnings.catch_warnings(action="ignore"):
        for index, file in enumerate(files):
            report_progress(f"measuring image {index + 1:,} of {len(files):,}")
            with contextlib.suppress(*_READ_ERRORS), _open_image(file) as image:
                headers.append(_read_header(image))
    return headers


def _choose_format(headers: Sequence[_Header], size: str | None) -> _PixelFormat:
    """Colour if any image is; by default the median size, shrunk to fit `DEFAULT_SIDE`."""
    if size:
        height, width = (parse_dimensions(size) * 2)[:2]
    else:
        median = np.median([header.size for header in headers] or [(1, 1)], axis=0)
        scaled = median * min(1, DEFAULT_SIDE / median.max())
        height, width = (max(1, round(side)) for side in scaled)
    channels = (3,) if any(header.is_color for header in headers) else ()
    is_raw = {header.is_deep_gray for header in headers} == {True}
    return _PixelFormat((height, width, *channels), is_raw)


def _decode_in_chosen_format(
    files: Sequence[str], training_files: Sequence[str], size: str | None, notes: list[str]
) -> _DecodedImages:
    """A sample usually predicts the format, which saves opening every file twice."""
    headers = _read_headers(training_files[:: 1 + len(training_files) // _SAMPLE_IMAGES])
    if not size and len({header.size for header in headers}) > 1:
        headers = _read_headers(training_files)
    images = _decode_images(files, predicted := _choose_format(headers, size))
    headers = list(filter(None, map(images.headers.get, training_files)))
    if (chosen := _choose_format(headers, size)) != predicted:
        images = _decode_images(files, chosen)
    height, width, *_ = chosen.shape
    if not size and {header.size for header in headers} != {(height, width)}:
        notes.append(f"Images are resized to {height}x{width}; --image-size changes that.")
    return images


def _decode_images(files: Sequence[str], pixel_format: _PixelFormat) -> _DecodedImages:
    shape, dtype = pixel_format.shape, np.dtype(np.float32 if pixel_format.is_raw else np.uint8)
    byte_count = len(files) * math.prod(shape) * dtype.itemsize
    hint = "Use fewer images or a smaller --image-size."
    check_memory(byte_count, f"{len(files):,} images of {shape}", hint)
    modes = {(): "L", (1,): "L", (3,): "RGB", (4,): "RGBA"}
    if (mode := "F" if pixel_format.is_raw else modes.get(shape[2:])) is None:
        raise UsageError(f"An image file cannot fill the {shape[2]} channels of this data.")
    images, rules = _DecodedImages(np.empty((len(files), *shape), dtype)), RULES.get()

    def decode_image(index: int) -> None:
        file = files[index]
        try:
            with _open_image(file) as image:
                images.headers[file] = _read_header(image)
                if mode != "F" and image.tile and _SIXTEEN_BITS.search(str(image.tile[0].args)):
                    images.narrowed_indices.append(index)
                # A camera's MPO file is one photo with its previews.
                if image.format != "MPO" and getattr(image, "is_animated", False):
                    images.multipage_files.append(file)
                converted = _convert_image(image, mode, (shape[1], shape[0]))
                images.x[index] = np.asarray(converted).reshape(shape)
        except _READ_ERRORS as error:
            images.errors[file] = getattr(error, "strerror", None) or str(error)

    first = Path(files[0])
    is_threaded = first.is_file() and first.stat().st_size >= _MIN_THREADED_BYTES
    pool = ThreadPoolExecutor(min(8, get_cpu_count()), initializer=RULES.set, initargs=(rules,))
    with warnings.catch_warnings(action="ignore"), pool:
        for block in itertools.batched(range(len(files)), _BLOCK_IMAGES, strict=False):
            report_progress(f"reading image {block[0] + 1:,} of {len(files):,}")
            list((pool.map if is_threaded else map)(decode_image, block))
    return images


def _convert_image(image: Image.Image, mode: str, size: tuple[int, int]) -> Image.Image:
    image.draft(None, (2 * max(size),) * 2)  # a large JPEG decodes faster at a part of its size
    ImageOps.exif_transpose(image, in_place=True)
    if mode == "F":
        if not _is_deep_gray(image):
            raise ValueError("the training images are gray with over 8 bits, and this one is not")
        image = Image.fromarray(np.asarray(image, np.float32))
    elif image.mode == "F":
        raise ValueError("its pixels are real numbers, and those of the training images are not")
    elif _is_deep_gray(image):  # `convert` would clip at 255
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data and mode != "RGBA":
        image = image.convert("RGBA")
        flattened = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        alpha = image.getchannel("A")
        # A white shape on a transparent background has its content in the alpha channel alone.
        is_hidden = np.asarray(flattened).min() == 255 and np.ptp(np.asarray(alpha))
        shows_alpha = is_hidden and RULES.get().extends_file_layouts
        image = ImageOps.invert(alpha) if shows_alpha else flattened
    image = image if image.mode == mode else image.convert(mode)
    return image if image.size == size else image.resize(size, Image.Resampling.BILINEAR)

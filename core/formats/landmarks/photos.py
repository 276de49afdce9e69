"""Conversion of landmarks between the two formats for photos, which measure y from opposite edges."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...landmarks.images import get_pixel_coordinates
from ...landmarks.specimens import Landmarks, Specimen
from ...notices import report_notice
from ..image_decoding import get_orientation, open_image
from ..tables.names import match_names

_ORIGIN_BY_SUFFIX = {".tps": "bottom", ".pts": "top"}
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")


def convert_photo_origin(landmarks: Landmarks, suffix: str, directories: Collection[Path]) -> Landmarks:
    """Return `landmarks` with y measured as the format `suffix` does, if all their photos are in `directories`."""
    origin = _ORIGIN_BY_SUFFIX.get(suffix.lower())
    other_origin = "top" if origin == "bottom" else "bottom"
    if not origin or any(specimen.space != other_origin for specimen in landmarks.specimens):
        return landmarks
    paths = sorted(path for directory in directories for path in directory.iterdir())
    photo_paths = [path for path in paths if path.suffix.lower() in _PHOTO_SUFFIXES]
    names = [specimen.image or specimen.name for specimen in landmarks.specimens]
    matches = match_names(names, [path.name for path in photo_paths])
    if not all(matches):
        name = names[matches.index([])]
        report_notice(
            f"{landmarks.source}: has no photo {name} beside it, so y is still measured from the {other_origin}"
        )
        return landmarks
    specimens = (
        _flip_specimen(specimen, photo_paths[indices[0]], origin)
        for specimen, indices in zip(landmarks.specimens, matches, strict=True)
    )
    return replace(landmarks, specimens=tuple(specimens))


def _flip_specimen(specimen: Specimen, photo_path: Path, origin: str) -> Specimen:
    """Return `specimen` with y measured from the edge `origin`. Only a tps file, from the bottom, keeps a scale."""
    with open_image(photo_path) as image:
        # Pillow applies the orientation of a TIFF file to its size.
        is_transposed = image.format != "TIFF" and get_orientation(image) > 4
        height = image.width if is_transposed else image.height
    scale = specimen.scale if origin == "bottom" else None
    points, *curves = (
        np.multiply(get_pixel_coordinates(replace(specimen, points=points), height, "bottom"), scale or 1)
        for points in (specimen.points, *specimen.curves)
    )
    return replace(specimen, points=points, curves=tuple(curves), scale=scale, space=origin, image=photo_path.name)

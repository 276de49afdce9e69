"""Images that are packed from the content of PNG files."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import bpy

from ...core.arrays import Array
from .arrays import truncate_name


def create_packed_image(name: str, content: Array | Mapping[int, Array], *, is_data: bool = False) -> Any:
    """Return a packed image from the uint8 `content` of a PNG file, or from that of each UDIM tile by its number."""
    is_tiled = isinstance(content, Mapping)
    tiles = content if isinstance(content, Mapping) else {0: content}
    stem = bpy.path.clean_name(name)[:100]
    file_name = f"{stem}.<UDIM>.png" if is_tiled else f"{stem}.png"
    with tempfile.TemporaryDirectory(prefix="morphwright-") as directory:
        paths = [Path(directory, file_name.replace("<UDIM>", str(number))) for number in tiles]
        for path, tile in zip(paths, tiles.values(), strict=True):
            path.write_bytes(tile.tobytes())
        image: Any = bpy.data.images.load(str(paths[0]))
        if is_tiled:
            image.source = "TILED"
            image.filepath = str(Path(directory, file_name))
            image.reload()
        if is_data:
            image.colorspace_settings.is_data = True
        else:
            image.alpha_mode = "CHANNEL_PACKED"
        image.pack()
    image.name = truncate_name(name)
    image.filepath_raw = f"//textures/{file_name}"
    for packed in image.packed_files:
        packed.filepath = f"//textures/{Path(packed.filepath).name}"
    return image

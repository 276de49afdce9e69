"""MeshLab's picked points, `.pp`."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ...errors import InputError
from ...landmarks.specimens import Specimen
from ..cell_values import parse_number
from .lines import get_file_stem


def parse_picked_points(path: Path, text: str) -> list[Specimen]:
    """Parse one specimen. An inactive point keeps its row, as a missing landmark."""
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: is not well-formed XML ({error})") from error
    points = []
    names: list[str] = []
    for element in root.iter():
        if element.tag.lower() != "point":
            continue
        attributes = {key.lower(): value.strip() for key, value in element.attrib.items()}
        point = [parse_number(attributes[axis]) if axis in attributes else None for axis in "xyz"]
        if attributes.get("active") == "0":
            point = [np.nan] * 3
        if None in point:
            raise InputError(f"{path}: point {attributes.get('name') or len(names) + 1} has no numeric x, y and z")
        points.append(point)
        names.append(attributes.get("name", ""))
    if not points:
        raise InputError(f"{path}: has no points")
    return [Specimen(get_file_stem(path), np.array(points), tuple(names) if any(names) else ())]


def format_picked_points(specimen: Specimen) -> str:
    root = ElementTree.Element("PickedPoints")
    for index, point in enumerate(specimen.points):
        coordinates = dict(zip("xyz", map(repr, np.nan_to_num(point).tolist()), strict=True))
        name = specimen.names[index] if specimen.names else str(index + 1)
        ElementTree.SubElement(root, "point", coordinates, active=str(int(np.isfinite(point).all())), name=name)
    ElementTree.indent(root)
    return f"<!DOCTYPE PickedPoints>\n{ElementTree.tostring(root, encoding='unicode')}\n"

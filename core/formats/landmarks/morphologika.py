"""Morphologika's `.txt`."""

import re
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...landmarks.specimens import Landmarks, Specimen
from .lines import (
    NumberedLine,
    format_coordinate_lines,
    parse_coordinates,
    parse_count_line,
    remove_line_breaks,
    split_numbered_lines,
)

SIGNATURE_PATTERN = re.compile(r"\[(individuals|rawpoints)\]", re.IGNORECASE)
_SECTION_HEADER_PATTERN = re.compile(r"\[([a-z ]+)\]\s*(.*)", re.IGNORECASE)


def parse_morphologika(path: Path, text: str) -> list[Specimen]:
    sections = _split_sections(text)
    comment_indices = [index for index, (_, line) in enumerate(sections.get("rawpoints", [])) if _is_comment(line)]
    sections = {key: [line for line in lines if not _is_comment(line[1])] for key, lines in sections.items()}
    for key in ("individuals", "landmarks", "dimensions", "rawpoints"):
        if not sections.get(key):
            raise InputError(f"{path}: has no [{key}] section, which Morphologika files require")
    specimen_count, landmark_count, dimension_count = (
        parse_count_line(path, sections[key][0]) for key in ("individuals", "landmarks", "dimensions")
    )
    if dimension_count not in (2, 3):
        raise InputError(f"{path}: expected 2 or 3 dimensions, got {dimension_count}")
    points = parse_coordinates(path, sections["rawpoints"], dimension_count)
    names = [name for _, name in sections.get("names", [])]
    # If a comment precedes each specimen, the error can name the specimen with the wrong landmark count.
    rows_after_comments = {line_index - comment_count for comment_count, line_index in enumerate(comment_indices)}
    start_rows = sorted({0, *rows_after_comments} - {len(points)})
    if len(start_rows) == specimen_count:
        for index, actual_count in enumerate(np.diff([*start_rows, len(points)])):
            if actual_count != landmark_count:
                name = names[index] if index < len(names) else index + 1
                raise InputError(f"{path}: specimen {name} has {actual_count} landmarks, not {landmark_count}")
    if len(points) != specimen_count * landmark_count:
        raise InputError(
            f"{path}: expected {specimen_count} specimens of {landmark_count} landmarks, got {len(points)} points"
        )
    if names and len(names) != specimen_count:
        raise InputError(f"{path}: has {len(names)} names for {specimen_count} specimens")
    wireframe = _parse_wireframe(path, sections.get("wireframe", []), landmark_count)
    labels = _parse_labels(path, sections, specimen_count)
    return [
        Specimen(names[index] if names else str(index + 1), specimen_points, labels=labels[index], wireframe=wireframe)
        for index, specimen_points in enumerate(points.reshape(specimen_count, landmark_count, dimension_count))
    ]


def _split_sections(text: str) -> dict[str, list[NumberedLine]]:
    """Return the lines of each section, keyed by its lower-case name. Lines before the first section are dropped."""
    sections: dict[str, list[NumberedLine]] = {}
    current_section: list[NumberedLine] = []
    for line_number, line in split_numbered_lines(text):
        if header := _SECTION_HEADER_PATTERN.match(line):
            current_section = sections.setdefault(header[1].lower(), [])
            line = header[2]
        if line:
            current_section.append((line_number, line))
    return sections


def _is_comment(line: str) -> bool:
    return line[0] in "'\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}#"


def _split_tokens(lines: list[NumberedLine]) -> list[NumberedLine]:
    return [(line_number, token) for line_number, line in lines for token in line.split()]


def _parse_wireframe(path: Path, lines: list[NumberedLine], landmark_count: int) -> Array:
    """Return (E, 2) zero-based landmark indices."""
    indices = np.array([parse_count_line(path, token) for token in _split_tokens(lines)], int) - 1
    if len(indices) % 2 or ((indices < 0) | (indices >= landmark_count)).any():
        raise InputError(f"{path}: expected pairs of landmark indices from 1 to {landmark_count} in [wireframe]")
    return indices.reshape(-1, 2)


def _parse_labels(path: Path, sections: dict[str, list[NumberedLine]], specimen_count: int) -> list[dict[str, str]]:
    """Return each specimen's labels, from [groups], [labels] and [labelvalues]."""
    label_names, values, groups = (_split_tokens(sections.get(key, [])) for key in ("labels", "labelvalues", "groups"))
    columns = {}
    if groups:
        sizes = [parse_count_line(path, token) for token in groups[1::2]]
        if len(groups) % 2 or sum(sizes) != specimen_count:
            raise InputError(f"{path}: expected names and counts that sum to {specimen_count} specimens in [groups]")
        columns["group"] = [name for (_, name), size in zip(groups[::2], sizes, strict=True) for _ in range(size)]
    if values:
        if len(values) != len(label_names) * specimen_count:
            raise InputError(
                f"{path}: has {len(values)} [labelvalues] for {specimen_count} specimens of {len(label_names)} [labels]"
            )
        for index, (_, name) in enumerate(label_names):
            columns[name] = [value for _, value in values[index :: len(label_names)]]
    return [{name: column[index] for name, column in columns.items()} for index in range(specimen_count)]


def format_morphologika(landmarks: Landmarks) -> str:
    specimen_count, landmark_count, dimension_count = landmarks.points.shape
    label_names = list(landmarks.specimens[0].labels)
    wireframe = landmarks.specimens[0].wireframe
    lines = ["[individuals]", str(specimen_count), "[landmarks]", str(landmark_count)]
    lines += ["[dimensions]", str(dimension_count), "[names]"]
    lines += [_escape_line(remove_line_breaks(name)) for name in landmarks.specimen_names]
    if label_names:
        lines += ["[labels]", " ".join(map(_format_token, label_names)), "[labelvalues]"]
        for specimen in landmarks.specimens:
            lines.append(" ".join(_format_token(specimen.labels.get(name, "")) for name in label_names))
    lines.append("[rawpoints]")
    for specimen in landmarks.specimens:
        lines += [f"'{remove_line_breaks(specimen.name)}", *format_coordinate_lines(specimen.points)]
    if len(wireframe):
        lines += ["[wireframe]", *(f"{start} {end}" for start, end in wireframe + 1)]
    return "\r\n".join([*lines, ""])


def _escape_line(text: str) -> str:
    """Prefix `text` with an underscore if it would be read as an empty line, a comment or a section header."""
    return f"_{text}" if not text or _is_comment(text) or _SECTION_HEADER_PATTERN.match(text) else text


def _format_token(text: str) -> str:
    return _escape_line("_".join(text.split()) or "NA")

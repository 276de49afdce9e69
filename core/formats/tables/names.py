"""Mapping between the names of examples or specimens and those of files and table rows."""

import ntpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PureWindowsPath

from ...landmarks.names import normalise_name


def sanitise_file_name(name: str) -> str:
    """Return `name` as a file name that is valid on every platform."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.|^$', "_", name)
    return f"_{name}" if ntpath.isreserved(f"{name}.ply") else name


def match_names(names: Sequence[str], candidates: Sequence[str]) -> list[list[int]]:
    """Return, for each of `names`, the indices of its matches in `candidates`.

    Exact matches come first. The remaining names are compared with increasingly lenient keys, and match only where
    no other remaining name has the same key.
    """
    matches: list[list[int]] = [[] for _ in names]
    key_functions: tuple[Callable[[str], str], ...] = (str, normalise_name, _get_normalised_stem, _strip_zeros)
    for get_key in key_functions:
        unmatched_keys = {index: get_key(name) for index, name in enumerate(names) if not matches[index]}
        if not unmatched_keys:
            break
        matched_candidates = {index for indices in matches for index in indices}
        candidates_by_key = defaultdict(list)
        for index, candidate in enumerate(candidates):
            if index not in matched_candidates:
                candidates_by_key[get_key(candidate)].append(index)
        names_by_key = defaultdict(set)
        for index, key in unmatched_keys.items():
            names_by_key[key].add(names[index])
        for index, key in unmatched_keys.items():
            if len(names_by_key[key]) == 1:
                matches[index] = candidates_by_key[key]
    return matches


def _get_normalised_stem(name: str) -> str:
    """Return the normalised `name` without its directory and suffix."""
    return re.sub(r"(\.mrk)?\.[a-z][a-z0-9]{1,4}$", "", PureWindowsPath(normalise_name(name)).name)


def _strip_zeros(name: str) -> str:
    """Return an integer stem as a spreadsheet would store it, so that "007" and "7.0" are "7". Keep other names."""
    match = re.fullmatch(r"0*(\d+)([.,]0+)?", _get_normalised_stem(name))
    return match[1] if match else name

"""Matching of landmarks between files, by name or by index."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..notices import report_notice


def match_landmark_indices(name_lists: Sequence[tuple[str, ...]], landmark_counts: Sequence[int]) -> list[Array]:
    """Return, for each list, its (L,) index of each of the L landmarks in the union of the lists, or -1 if absent.

    Lists are matched by name if `are_matched_by_name`, and otherwise by index. The first list keeps its order.
    """
    keys = _compute_matching_keys(set(name_lists), has_equal_lengths=len(set(landmark_counts)) == 1)
    if keys is None:
        _report_unrelated_names(list(dict.fromkeys(name_lists)))
        indices = np.arange(max(landmark_counts))
        indices_by_count = {count: np.where(indices < count, indices, -1) for count in set(landmark_counts)}
        return [indices_by_count[count] for count in landmark_counts]
    all_keys = list(dict.fromkeys(key for names in dict.fromkeys(name_lists) for key in keys[names]))
    indices_by_names = {}
    for names, list_keys in keys.items():
        index_by_key = {key: index for index, key in enumerate(list_keys)}
        indices_by_names[names] = np.array([index_by_key.get(key, -1) for key in all_keys])
    return [indices_by_names[names] for names in name_lists]


def are_matched_by_name(name_lists: Sequence[tuple[str, ...]], landmark_counts: Sequence[int]) -> bool:
    """Return whether all lists have unique names, which do more than enumerate or label the same rows."""
    return _compute_matching_keys(set(name_lists), has_equal_lengths=len(set(landmark_counts)) == 1) is not None


def normalise_name(name: str) -> str:
    """Return `name` in Unicode NFC, case-folded and with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def has_unique_names(names: Sequence[str]) -> bool:
    """Return whether there is at least one name, none is empty, and all differ after `normalise_name`."""
    return bool(names) and all(names) and len(set(map(normalise_name, names))) == len(names)


def _report_unrelated_names(name_lists: list[tuple[str, ...]]) -> None:
    """Report a row whose names have no alphanumeric token in common, in lists that agree in other rows."""
    first_names, *other_lists = name_lists
    for names in other_lists:
        if len(names) != len(first_names) or set(names).isdisjoint(first_names):
            continue
        for first_name, name in zip(first_names, names, strict=True):
            first_tokens, tokens = (re.findall(r"[^\W_]+", normalise_name(text)) for text in (first_name, name))
            if first_tokens and tokens and set(first_tokens).isdisjoint(tokens):
                report_notice(f"{name}: is paired with the landmark {first_name}, which is in the same row")
                return


def _compute_matching_keys(
    name_lists: set[tuple[str, ...]], *, has_equal_lengths: bool
) -> dict[tuple[str, ...], list[str]] | None:
    """Return the matching key of each name in each list, or None if the lists must be matched by index."""
    if not all(map(has_unique_names, name_lists)):
        return None
    serial_numbers = {names: serials for names in name_lists if (serials := _parse_serial_numbers(names)) is not None}
    if len(serial_numbers) == len(name_lists):
        if has_equal_lengths and all(_is_in_sequence(names, serials) for names, serials in serial_numbers.items()):
            return None
        return {names: list(map(str, serials)) for names, serials in serial_numbers.items()}
    keys = {names: list(map(normalise_name, names)) for names in name_lists}
    all_keys = [key for list_keys in keys.values() for key in list_keys]
    has_common_keys = len(set(all_keys)) < len(all_keys)
    # Slicer puts the specimen's name in some labels. The other labels then confirm that the rows correspond.
    indexed_keys = {indexed_key for list_keys in keys.values() for indexed_key in enumerate(list_keys)}
    has_common_rows = has_equal_lengths and len(indexed_keys) == len(set(all_keys))
    is_single_list = len(keys) == 1
    return keys if is_single_list or (has_common_keys and not has_common_rows) else None


def _parse_serial_numbers(names: tuple[str, ...]) -> list[int] | None:
    """Return the numeric suffixes of `names` such as F-1, F-2, F-3, or None unless all have the same prefix."""
    matches = [match for name in names if (match := re.fullmatch(r"(.*?)(\d{1,9})", name))]
    is_series = len(matches) == len(names) and len({match[1] for match in matches}) == 1
    return [int(match[2]) for match in matches] if is_series else None


def _is_in_sequence(names: tuple[str, ...], serial_numbers: list[int]) -> bool:
    """Return whether `serial_numbers` only enumerate the landmarks in file order.

    Programs start at 0 or 1, and Slicer (names such as F-1) skips a value when a point is deleted and added again.
    """
    steps = np.diff(serial_numbers)
    is_from_slicer = "-" in names[0]
    return bool((steps > 0 if is_from_slicer else steps == 1).all())

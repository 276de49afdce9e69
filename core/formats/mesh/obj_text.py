"""The text of OBJ and MTL files: normalisation, and the vertices and indices that Blender's importer does not keep."""

import re
from codecs import BOM_UTF8

import numpy as np

from ...arrays import Array
from ..errors import ParseError
from .records import parse_numbers, parse_numeric_lines, to_indices

_COMMA_LINE_PATTERN = re.compile(rb"^[ \t]*(?:v[tn]?|K[ades]|N[si]|d)[ \t][^\n,#]*,[^\n#]*", re.MULTILINE)
_DECIMAL_COMMA_LINE_PATTERN = re.compile(rb"\s*\w+(?:\s+[+-]?\d+(?:,\d+)?(?:[eE][+-]?\d+)?)+\s*")
_BARE_CR_PATTERN = re.compile(rb"\r(?!\n)")
_CONTINUATION_PATTERN = re.compile(rb"\\[ \t\r]*\n")
_COMMENT_PATTERN = re.compile(rb"#.*")
_ATTRIBUTE_INDICES_PATTERN = re.compile(rb"/\S*")


def normalise_obj_text(data: bytes) -> bytes:
    """Return OBJ or MTL `data` without a byte-order mark, bare CR line terminators or decimal commas."""
    if b"\0" in data[:4]:
        raise ParseError("is not UTF-8 text; save it as UTF-8")
    data = _BARE_CR_PATTERN.sub(b"\n", data.removeprefix(BOM_UTF8))
    return _COMMA_LINE_PATTERN.sub(_replace_decimal_commas, data) if b"," in data else data


def _replace_decimal_commas(line: re.Match[bytes]) -> bytes:
    if not _DECIMAL_COMMA_LINE_PATTERN.fullmatch(line[0]):
        raise ParseError("has commas between its coordinates; OBJ needs spaces between numbers")
    return line[0].replace(b",", b".")


class ObjStatements:
    """Access by keyword to the statements of normalised OBJ text."""

    def __init__(self, data: bytes) -> None:
        self.data = b"\n" + _CONTINUATION_PATTERN.sub(b" ", data.rstrip(b"\0\x1a"))

    def count_statements(self, keyword: bytes) -> int:
        return sum(self.data.count(b"\n", *run.span()) for run in self._find_runs(keyword))

    def parse_vertices(self) -> Array:
        """Return the (V, 3) float64 positions of all `v` statements."""
        text = _remove_keywords(b"".join(run[0] for run in self._find_runs(b"v")))
        values, line_starts = parse_numeric_lines(text)
        if len(line_starts) - 1 != text.count(b"\n") or (np.diff(line_starts) < 3).any():
            raise ParseError("has a vertex with fewer than 3 coordinates")
        return values[line_starts[:-1, None] + np.arange(3)]

    def find_used_vertices(self) -> Array:
        """Return the sorted zero-based indices of the vertices that a face or a line refers to."""
        index_arrays = [np.zeros(0)]
        vertex_count = 0
        runs = [*self._find_runs(b"v"), *self._find_runs(b"[fl]")]
        for run in sorted(runs, key=re.Match.start):
            if run["keyword"] == b"v":
                vertex_count += self.data.count(b"\n", *run.span())
                continue
            indices = parse_numbers(_ATTRIBUTE_INDICES_PATTERN.sub(b"", _remove_keywords(run[0])))
            # A negative index is relative to the vertices that precede the statement.
            indices = np.where(indices < 0, indices + vertex_count + 1, indices)
            is_invalid = (indices < 1) | (indices > vertex_count)
            if is_invalid.any():
                raise ParseError(
                    f"has a face with the vertex index {indices[is_invalid][0]:.10g} after {vertex_count:,} vertices"
                )
            index_arrays.append(indices - 1)
        return np.unique(to_indices(np.concatenate(index_arrays), "a face's vertex index"))

    def _find_runs(self, keyword_pattern: bytes) -> list[re.Match[bytes]]:
        """Return the runs of consecutive statements with a keyword. Each statement begins with its line feed."""
        pattern = rb"\n[ \t]*(?P<keyword>%s)[ \t].*+(?:\n[ \t]*%s[ \t].*+)*+" % (keyword_pattern, keyword_pattern)
        return list(re.finditer(pattern, self.data))


def _remove_keywords(statements: bytes) -> bytes:
    """Return the arguments of `v`, `f` or `l` statements, without comments."""
    arguments = _COMMENT_PATTERN.sub(b"", statements)
    return arguments.translate(None, b"v" if statements.lstrip().startswith(b"v") else b"fl")

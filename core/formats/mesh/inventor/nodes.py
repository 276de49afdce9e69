"""A parser for the syntax common to Open Inventor and VRML 1 and 2. It needs no schema of the node fields."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ....arrays import Array
from ...errors import ParseError
from ...text import quote_token
from ..records import parse_numbers

_MAX_DEPTH = 100
# The cost of visiting a node, in characters of field text.
_NODE_VISIT_COST = 2000
# Bounds the exponential expansion of nested USE statements.
_MAX_TRAVERSAL_COST = 10**9
_STRING_OR_COMMENT_PATTERN = re.compile(r'("(?:[^"\\]++|\\.)*+")|#[^\r\n]*+', re.DOTALL)
# A sequence of numbers is a single token, so that the parser does not iterate over large arrays.
_TOKEN_PATTERN = re.compile(
    r"[-+.\d][-+.\d\s,]*+(?:(?:(?<=[\d.])[eE](?=[-+\d])|(?<=0)[xX][\da-fA-F]++)[-+.\d\s,]*+)*+|[{}\[\]]|[^\s,{}\[\]]++"
)
_HEX_PATTERN = re.compile(r"0[xX][\da-fA-F]{1,8}")
_GEOMETRY_TYPE_PATTERN = re.compile(r"\w*(Set|Grid)|Box|Cone|Cylinder|Sphere|Extrusion|Shape|Inline")


@dataclass(eq=False)
class Node:
    """A scene graph node.

    Attributes:
        field_values: the unparsed text of each value field.
        field_nodes: the nodes of each node field. Nodes without a field name are under "children".
        traversal_cost: the cost of traversing the subgraph, with each USE expanded.
        depth: the height of the subgraph.
    """

    type_name: str
    field_values: dict[str, str] = field(default_factory=dict)
    field_nodes: dict[str, list["Node"]] = field(default_factory=dict)
    traversal_cost: int = _NODE_VISIT_COST
    depth: int = 0
    _array_cache: dict[str, Array] = field(default_factory=dict)

    def get_array(self, name: str, column_count: int = 1) -> Array:
        """Return the (N, `column_count`) values of the field `name`. N is 0 if the field is absent."""
        if name not in self._array_cache:
            text = _HEX_PATTERN.sub(lambda match: str(int(match[0], 16)), self.get_string(name))
            self._array_cache[name] = parse_numbers(text.replace(",", " "))
        values = self._array_cache[name]
        if len(values) % column_count:
            raise ParseError(
                f"expected a multiple of {column_count} numbers in field {name} of {quote_token(self.type_name)}, "
                f"got {len(values):,}"
            )
        return values.reshape(-1, column_count)

    def get_vector(self, name: str, *default: float) -> Array:
        """Return the first `len(default)` values of the field `name`, or `default` if it is absent."""
        values = np.append(self.get_array(name, len(default)), default)[: len(default)]
        if not np.isfinite(values).all():
            raise ParseError(f"field {name} of {quote_token(self.type_name)} is not finite")
        return values

    def get_string(self, name: str, default: str = "") -> str:
        return self.field_values.get(name, default)

    def get_node(self, name: str) -> "Node":
        """Return the first node of the field `name`, or an empty node."""
        return self.field_nodes[name][0] if self.field_nodes.get(name) else Node("")


def parse_scene(text: str) -> Node:
    """Return the nodes of a file as the children of a Separator. The content of string literals is discarded."""
    text = _STRING_OR_COMMENT_PATTERN.sub(lambda match: ' "" ' if match[1] else " ", text)
    return _Parser(_TOKEN_PATTERN.findall(text)).parse_node("Separator", 0)


class _Parser:
    """A recursive descent parser."""

    def __init__(self, tokens: list[str]) -> None:
        self._tokens = [*tokens, "}"]
        self._position = 0
        self._definitions: dict[str, Node] = {}
        self._geometry_prototypes: set[str] = set()

    def _read_token(self) -> str:
        if self._position == len(self._tokens):
            raise ParseError("is truncated: a brace or bracket is not closed")
        self._position += 1
        return self._tokens[self._position - 1]

    def _peek_token(self) -> str:
        return self._tokens[self._position] if self._position < len(self._tokens) else ""

    def _read_block(self) -> Iterator[str]:
        """Yield the tokens of a balanced block of braces or brackets, or one token if no block begins."""
        depth = 0
        while True:
            token = self._read_token()
            yield token
            depth += (token in "{[") - (token in "}]")
            if depth <= 0:
                return

    def _skip_prototype(self) -> None:
        """Skip a prototype declaration, and record its name if it contains geometry."""
        name = self._read_token()
        tokens = [*self._read_block(), *self._read_block()]
        if any(_GEOMETRY_TYPE_PATTERN.fullmatch(token) or token in self._geometry_prototypes for token in tokens):
            self._geometry_prototypes.add(name)

    def parse_node(self, type_name: str, depth: int) -> Node:
        """Parse the body of a node, from after its opening brace."""
        node = Node("PROTO" if type_name in self._geometry_prototypes else type_name)
        field_name = ""
        definition_name = ""
        is_in_list = False
        while (token := self._read_token()) != "}":
            if token in ("PROTO", "EXTERNPROTO"):
                self._skip_prototype()
            elif token == "ROUTE":
                self._position = min(self._position + 3, len(self._tokens) - 1)
            elif token == "DEF":
                definition_name = self._read_token()
            elif token == "USE" or self._peek_token() == "{":
                child = self._parse_child(token, depth)
                if definition_name:
                    self._definitions[definition_name] = child
                    definition_name = ""
                node.field_nodes.setdefault(field_name or "children", []).append(child)
                node.traversal_cost += child.traversal_cost
                node.depth = max(node.depth, child.depth + 1)
                if not is_in_list:
                    field_name = ""
            elif token == "[":
                is_in_list = True
            elif token == "]":
                is_in_list = False
                field_name = ""
            elif token == "{":
                raise ParseError("has an opening brace without a node type")
            elif token[0].islower() and not is_in_list:
                field_name = token
            elif field_name:
                previous_text = node.get_string(field_name)
                node.field_values[field_name] = token if token == '""' else f"{previous_text} {token}".lstrip()
                node.traversal_cost += len(token)
                # A bit mask such as (SIDES | TOP) spans several tokens.
                if not (is_in_list or ("(" in previous_text + token and ")" not in token)):
                    field_name = ""
        _check_depth(node.depth)
        if node.traversal_cost > _MAX_TRAVERSAL_COST:
            raise ParseError(f"exceeds {_MAX_TRAVERSAL_COST:,} characters with its USE statements expanded")
        if not depth and self._peek_token():
            raise ParseError("has an unmatched closing brace")
        return node

    def _parse_child(self, token: str, depth: int) -> Node:
        next_token = self._read_token()
        if token == "USE":
            # Only a Script node can refer to an enclosing node, and scripts are not traversed.
            return self._definitions.get(next_token) or Node("USE")
        _check_depth(depth + 1)
        return self.parse_node(token.removeprefix("VRML"), depth + 1)


def _check_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise ParseError(f"exceeds the maximum nesting depth of {_MAX_DEPTH}")

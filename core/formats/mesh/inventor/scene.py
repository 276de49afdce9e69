"""Scene graph traversal. In Open Inventor and VRML 1 a node affects later nodes; in VRML 2, its descendants."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ....arrays import Array, normalise_vectors
from ...errors import ParseError
from ..records import to_indices
from .nodes import Node
from .shapes import SHAPE_BUILDERS, SOLID_BUILDERS, Shape, TraversalState

_MAX_CORNERS = 10**8
_SWITCH_ALL = -3
# Skipping these node types would silently give an incomplete surface.
_UNSUPPORTED_NODE_MESSAGES = {
    **dict.fromkeys(("File", "Inline", "WWWInline"), "references other files"),
    **dict.fromkeys(("NurbsSurface", "IndexedNurbsSurface", "Extrusion"), "has NURBS or extrusions"),
    **dict.fromkeys(("Array", "MultipleCopy", "PROTO"), "generates shapes from arrays or prototypes"),
    "USE": "references an undefined node",
}


def collect_visible_shapes(root: Node, is_vrml2: bool) -> list[Shape]:
    """Return the visible shapes under `root`, in the file's world frame."""
    traversal = _Traversal(is_vrml2)
    traversal.visit_node(root)
    # A single shape keeps its point indices.
    is_single_shape = len(traversal.instances) == 1
    return [
        (shape if is_single_shape else shape.remove_unused_points()).apply_transform(matrix, clockwise)
        for shape, matrix, clockwise in traversal.instances
    ]


class _Traversal:
    """A depth-first traversal. `instances` collects each shape with its world matrix and whether it winds clockwise."""

    def __init__(self, is_vrml2: bool) -> None:
        self.is_vrml2 = is_vrml2
        self.matrix = np.eye(4)
        self.state = TraversalState()
        self.corner_count = 0
        self.instances: list[tuple[Shape, Array, bool]] = []

    def visit_node(self, node: Node) -> None:
        if node.type_name in _UNSUPPORTED_NODE_MESSAGES:
            raise ParseError(f"{_UNSUPPORTED_NODE_MESSAGES[node.type_name]}; export it as polygons in a single file")
        if node.type_name in SHAPE_BUILDERS:
            self._add_shape(node)
            return
        saved_matrix = self.matrix
        saved_state = self.state
        children = _get_active_children(node)
        self.matrix = saved_matrix @ _compute_local_matrix(node)
        self.state = _apply_property_node(saved_state, node)
        for child in children:
            self.visit_node(child)
        if node.type_name == "TransformSeparator":
            self.matrix = saved_matrix
        elif self.is_vrml2 or (children and node.type_name not in ("Group", "Switch", "LOD", "LevelOfDetail")):
            self.matrix = saved_matrix
            self.state = saved_state

    def _add_shape(self, node: Node) -> None:
        state = _apply_property_node(self.state, node.get_node("vertexProperty"))
        if "coord" in node.field_nodes:
            state = replace(state, points=node.get_node("coord").get_array("point", 3))
        if "color" in node.field_nodes:
            binding = "PER_FACE_INDEXED" if node.get_string("colorPerVertex") == "FALSE" else "PER_VERTEX_INDEXED"
            state = replace(state, palette=node.get_node("color").get_array("color", 3), material_binding=binding)
        if not state.visible:
            return
        shape = SHAPE_BUILDERS[node.type_name](node, state)
        if len(shape.corners):
            clockwise = (state.clockwise or node.get_string("ccw") == "FALSE") and node.type_name not in SOLID_BUILDERS
            self.instances.append((shape, self.matrix, clockwise))
            self.corner_count += len(shape.corners)
            if self.corner_count > _MAX_CORNERS:
                raise ParseError(f"has more than {_MAX_CORNERS:,} visible polygon corners")


def _get_active_children(node: Node) -> list[Node]:
    """Return the children to traverse: the selection of a Switch, the finest level of an LOD, otherwise all."""
    children = [
        child for name in ("children", "choice", "level", "geometry") for child in node.field_nodes.get(name, [])
    ]
    if node.type_name == "Switch":
        index = int(node.get_vector("whichChild", *node.get_vector("whichChoice", -1))[0])
        if index == _SWITCH_ALL:
            return children
        return children[index : index + 1] if index >= 0 else []
    return children[:1] if node.type_name in ("LOD", "LevelOfDetail") else children


def _apply_property_node(state: TraversalState, node: Node) -> TraversalState:
    """Return `state` with the properties that `node` sets."""
    match node.type_name:
        case "Coordinate3":
            return replace(state, points=node.get_array("point", 3))
        case "Coordinate4":
            homogeneous_points = node.get_array("point", 4)
            return replace(state, points=homogeneous_points[:, :3] / homogeneous_points[:, 3:])
        case "Material" | "BaseColor":
            return replace(state, palette=node.get_array("diffuseColor" if node.type_name == "Material" else "rgb", 3))
        case "Shape":
            return TraversalState(palette=node.get_node("appearance").get_node("material").get_array("diffuseColor", 3))
        case "MaterialBinding":
            return replace(state, material_binding=node.get_string("value", "OVERALL"))
        case "ShapeHints" if "vertexOrdering" in node.field_values:
            return replace(state, clockwise=node.get_string("vertexOrdering") == "CLOCKWISE")
        case "DrawStyle":
            return replace(state, visible=node.get_string("style") != "INVISIBLE")
        case "VertexProperty" | "PackedColor":
            if len(node.get_array("vertex")):
                state = replace(state, points=node.get_array("vertex", 3))
            packed_colours = to_indices(node.get_array("orderedRGBA"), "a packed colour")
            if len(packed_colours):
                state = replace(state, palette=((packed_colours >> [24, 16, 8]) & 255) / 255)
                if node.type_name == "VertexProperty":
                    state = replace(state, material_binding=node.get_string("materialBinding", "OVERALL"))
    return state


def _compute_local_matrix(node: Node) -> Array:
    """Return the (4, 4) transform of `node`, for column vectors. It is the identity for other node types."""
    matrix = np.eye(4)
    if node.type_name == "MatrixTransform":
        return node.get_vector("matrix", *matrix.ravel()).reshape(4, 4).T
    if node.type_name == "RotationXYZ":
        axis = [node.get_string("axis", "X") == name for name in "XYZ"]
        matrix[:3, :3] = _compute_rotation_matrix(np.append(axis, node.get_vector("angle", 0)))
    elif node.type_name in ("Transform", "Translation", "Rotation", "Scale"):
        scale = node.get_vector("scaleFactor", *node.get_vector("scale", 1, 1, 1))
        scale_axes = _compute_rotation_matrix(node.get_vector("scaleOrientation", 0, 0, 1, 0))
        centre = node.get_vector("center", 0, 0, 0)
        rotation = _compute_rotation_matrix(node.get_vector("rotation", 0, 0, 1, 0))
        matrix[:3, :3] = rotation @ (scale_axes * scale) @ scale_axes.T
        matrix[:3, 3] = node.get_vector("translation", 0, 0, 0) + centre - matrix[:3, :3] @ centre
    return matrix


def _compute_rotation_matrix(axis_angle: Array) -> Array:
    """Return the (3, 3) rotation for (4,) `axis_angle`: an axis of any length, then radians."""
    rotation_vector = normalise_vectors(axis_angle[:3]) * (axis_angle[3] % (2 * np.pi))
    return Rotation.from_rotvec(rotation_vector).as_matrix()

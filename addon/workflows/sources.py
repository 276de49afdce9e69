"""The source of an example mesh: objects in the scene, or a file."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...core.arrays import Array
from ...core.geometry.mesh import Mesh
from ...core.geometry.similarity import Similarity
from ..files.blender_formats import import_objects
from ..files.import_process import read_import_rotation
from ..files.meshes import BLENDER_SUFFIXES, read_mesh, up_axis
from ..files.source_files import read_materials
from ..scene.arrays import transform_points
from ..scene.hierarchy import find_armature
from ..scene.materials import Materials, collect_materials
from ..scene.read import object_to_mesh
from ..scene.read_skeleton import add_skeleton
from ..session import use_temporary_scene


@dataclass(frozen=True, eq=False)
class MeshSource:
    """The source of a mesh, which is loaded in a local frame.

    Attributes:
        name: its name in messages.
        objects: its objects, if it is in the scene.
        path: its file, if it has one.
        local_to_world: the 4 x 4 matrix from its local frame to the world frame.
    """

    name: str
    objects: tuple[Any, ...] = ()
    path: Path | None = None
    local_to_world: Array = field(default_factory=lambda: np.eye(4))

    @classmethod
    def from_objects(cls, name: str, objects: list[Any], origin: Any) -> Self:
        """Return a source for `objects` whose local frame is the world frame translated to `origin`."""
        return cls(name, tuple(objects), local_to_world=Similarity(offset=np.array(origin, float)).matrix)

    @property
    def up_axis(self) -> str:
        return up_axis(self.path) if self.path else "Z"

    @property
    def is_rigged(self) -> bool:
        return any(map(find_armature, self.objects))

    def transform_to_local(self, points: Array) -> Array:
        return transform_points(np.linalg.inv(self.local_to_world), points)

    def load_mesh(self, *, groups: tuple[str, ...] = ()) -> Mesh:
        """Return the mesh in the local frame; see `object_to_mesh`."""
        if not self.objects and self.path:
            return replace(read_mesh(self.path), name=self.name)
        mesh = add_skeleton(object_to_mesh(self.objects, self.name, groups=groups), self.objects)
        skeleton = mesh.skeleton and mesh.skeleton.apply_transform(np.linalg.inv(self.local_to_world))
        return replace(mesh, vertices=self.transform_to_local(mesh.vertices), skeleton=skeleton)

    def load_materials(self) -> Materials:
        return read_materials(self.path) if self.path and not self.objects else collect_materials(self.objects)

    @contextmanager
    def open_objects(self, keep: Collection[Any] = ()) -> Iterator[Self]:
        """Yield this source with its `objects` and their materials. A format such as PLY has no objects.

        A file's objects exist only inside the block, in `use_temporary_scene(keep)`.
        """
        if self.objects or not self.path or self.path.suffix.lower() not in BLENDER_SUFFIXES:
            yield self
            return
        with use_temporary_scene(keep), import_objects(self.path) as objects:
            local_to_world = Similarity(read_import_rotation(self.path)).matrix
            yield replace(self, objects=tuple(objects), local_to_world=local_to_world)

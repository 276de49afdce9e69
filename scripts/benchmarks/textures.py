"""Time a bake against Cycles' selected-to-active bake: `python scripts/benchmarks/textures.py SCAN`.

The textured `SCAN` is baked onto a simplification of itself. `panel.py` times the sliders of textured models.
"""

import argparse
import resource
from functools import partial
from pathlib import Path

import numpy as np
from levels import time_call  # type: ignore[import-not-found]

from morphwright.addon.files.meshes import read_mesh
from morphwright.addon.session import start_blender
from morphwright.core.baking.maps import bake_maps
from morphwright.core.baking.texture_set import encode_texture_set
from morphwright.core.baking.unwrap import add_generated_layout
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.simplify import simplify
from morphwright.core.geometry.texels import rasterise_uv_tile

_CYCLES_BAKE_TYPES = {"colour": "DIFFUSE", "normal": "NORMAL"}


def bake_channel(mesh: Mesh, scan: Mesh, channel: str, size: int) -> None:
    texels = rasterise_uv_tile(mesh, size)
    assert texels
    encode_texture_set(bake_maps(mesh, texels, scan, [channel], casts_rays=True), texels)


def time_cycles_bakes(mesh: Mesh, scan: Mesh, scan_path: Path, size: int) -> dict[str, float]:
    """Return the CPU seconds of Cycles' bake of each channel, at one sample."""
    start_blender()
    import bpy

    from morphwright.addon.files.source_files import read_materials
    from morphwright.addon.scene.context import get_current_scene
    from morphwright.addon.scene.write import mesh_to_object, select_single_object

    bpy.ops.wm.read_homefile(use_empty=True)
    scan_object = mesh_to_object(scan, materials=read_materials(scan_path))
    obj = mesh_to_object(mesh)
    obj.data.materials.append(bpy.data.materials.new("Target"))
    nodes = obj.data.materials[0].node_tree.nodes
    nodes.active = nodes.new("ShaderNodeTexImage")
    nodes.active.image = bpy.data.images.new("Target", size, size)
    select_single_object(obj)
    scan_object.select_set(True)
    scene = get_current_scene()
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 1
    bake = partial(bpy.ops.object.bake, pass_filter={"COLOR"}, use_selected_to_active=True)
    return {
        channel: time_call(partial(bake, type=bake_type, cage_extrusion=0.01 * mesh.diagonal))[1]
        for channel, bake_type in _CYCLES_BAKE_TYPES.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--size", type=int, default=2048)
    options = parser.parse_args()
    scan = read_mesh(options.scan)
    mesh = simplify(Mesh(scan.vertices, scan.faces), len(scan.faces) // 4)
    mesh = add_generated_layout(mesh, options.size, np.ones(len(mesh.faces), bool), mesh.face_areas)
    durations = {
        name: time_call(partial(bake_channel, mesh, scan, name, options.size))[1] for name in _CYCLES_BAKE_TYPES
    }
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB (target: under 2 GB)")
    for channel, seconds in time_cycles_bakes(mesh, scan, options.scan, options.size).items():
        print(f"{channel}: {durations[channel]:.1f} CPU seconds; Cycles {seconds:.1f}")


if __name__ == "__main__":
    main()

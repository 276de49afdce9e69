"""PLY files with textures, as MeshLab saves scans."""

import numpy as np
import pytest
from PIL import Image

from morphwright.addon.files.meshes import read_mesh
from morphwright.addon.files.source_files import read_materials
from morphwright.core.errors import InputError

RED, GREEN, BLUE = np.eye(3).tolist()
PLY_TEXT = """ply
format ascii 1.0
comment VCGLIB generated
comment TextureFile {reference}
comment TextureFile blue.png
element vertex 4
property float x
property float y
property float z
element face 3
property list uchar int vertex_indices
property list uchar float texcoord
property int texnumber
end_header
0 0 0
1 0 0
1 1 0
0 1 0
3 0 1 2 6 0 0.9 1 1 0.5 0.6 0
3 0 2 3 6 0 0 1 0.1 0.5 0.4 0
3 0 3 1 6 0 0 1 0 1 1 1
"""


def write_textured_ply(directory, reference="Scan skin.png"):
    """Write a PLY file whose first texture is red above green, and whose second is blue."""
    Image.fromarray(255 * np.uint8([[RED], [GREEN]])).save(directory / "Scan skin.png")
    Image.new("RGB", (2, 2), "blue").save(directory / "blue.png")
    (directory / "scan.ply").write_text(PLY_TEXT.format(reference=reference))
    return directory / "scan.ply"


@pytest.mark.parametrize("reference", ["Scan skin.png", "SCAN SKIN.PNG", r"C:\scans\Scan skin.png"])
def test_colours_are_sampled_from_the_texture_of_each_face(tmp_path, reference):
    mesh = read_mesh(write_textured_ply(tmp_path, reference))
    np.testing.assert_allclose(mesh.colours, [RED] * 3 + [GREEN] * 3 + [BLUE] * 3, atol=1e-6)


def test_materials_show_the_textures(blender, tmp_path):
    path = write_textured_ply(tmp_path)
    polygons = read_mesh(path).polygons
    materials = read_materials(path)
    trees = [materials[polygons.materials[index]].node_tree for index in polygons.face_data["material_index"]]
    images = [tree.nodes["Principled BSDF"].inputs["Base Color"].links[0].from_node.image for tree in trees]
    assert [image.name for image in images] == ["Scan skin.png", "Scan skin.png", "blue.png"]


def test_missing_texture_is_an_error_only_if_colours_are_needed(tmp_path):
    path = write_textured_ply(tmp_path, "absent.png")
    with pytest.raises(InputError, match=r"scan\.ply: the texture .*absent\.png is missing"):
        read_mesh(path)
    assert read_mesh(path, needs_colours=False).colours is None

"""Small files in each mesh format that is read without Blender, written by hand from the format specifications."""

import gzip
import struct

SQUARE_VERTICES = [[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]]

# Two triangles of a square, one duplicated, and an unreferenced vertex. As in real files, the lists are ragged.
TM = """TMFF1
0 0 0 0 0 0
9 9 9 1 1 1
1 1 1 0.5 0.5 0.5
5 6 3
0 0 0 1 0 0 \n3 3
0 1 2
0 2 4
2 0 0 0 1 0 \n1 2
0
0 1
2e0 1 0 0 0 1 \n3 3
0 1 2
1 2 3
0 1 0 0.5 0.5 0.5 \n2 2
1 2
3 4
1 1 1 1 1 1 \n0 0


1
0
0 1
1
0
1 2
3
0 1 2
2 0
2
1 2
2 3
2
1 2
3 0
0

4 4
0 1 2
0 1 2
2 3 4
0 2 3
4 3 2
0 3 2
"""
WARP_PARAMETERS = "3 0.04 2\n0.9 0.8 0.5 4e-06\n-1 -0.5 2.5\n3 12 8\n0.05\n"
MM_ORIGIN = "0 0 0 1 0 0\n4 0 0 0 1 0\n4 1 0 0 0 1\n0 1 0 0.5 0.5 0.5\n1 1 1 1 1 1\n"
# Vector 0 (coefficient 0.5) moves vertex 2 along Z and lightens vertex 0. Vector 1 is rounding noise.
MM_VECTORS = "0 0 0 0 0.4 0.4\n0 0 0 0 0 0\n0 0 2 0 0 0\n" + "0 0 0 0 0 0\n" * 2 + "1e-08 0 0 0 0 0\n" * 5 + "0.5\n0\n"
MM = f"MMFF 1.1\n0 0\n{WARP_PARAMETERS}1\n4 1 0 0 0 1\n{TM}2 5\n{MM_ORIGIN}{MM_VECTORS}"
DAT = "S first\n0 0 1\n200 0 1\n\nS\n200 0 7\n200 100 1\nS\n50 50 1\n"
OFF = """# a square
COFF
4 1 0
0 0 0 255 0 0 255
2 0 0 0 255 0 255 # green
2 1 0 0 0 255 255
0 1 0 0 0 0 255
4 0 1 2 3
"""
PLY = """ply
format ascii 1.0
comment a square and a triangle
element vertex 4
property float x
property float y
property float z
property float quality
element face 2
property list uchar int vertex_indices
property uchar red
property uchar green
property uchar blue
end_header
0 0 0 1
2 0 0 2
2 1 0 3
0 1 0 4
4 0 1 2 3 255 0 0
3 0 2 1 0 0 255
"""
VTK = """# vtk DataFile Version 5.1
a square
ASCII
DATASET POLYDATA
FIELD FieldData 1
SPACE 1 1 string
LPS

POINTS 4 float
0 0 0 2 0 0 2 1 0
0 1 0
METADATA
INFORMATION 0

LINES 2 2
OFFSETS vtktypeint64
0 2
CONNECTIVITY vtktypeint64
0 2
POLYGONS 2 4
OFFSETS vtktypeint64
0 4
CONNECTIVITY vtktypeint64
0 1 2 3
CELL_DATA 2
COLOR_SCALARS paint 3
0 0 1 1 0 0
POINT_DATA 4
SCALARS wall%20depth float
LOOKUP_TABLE default
1 2 3 4
"""
INVENTOR = """#Inventor V2.1 ascii
Separator {
  Info { string "not a } brace # nor a comment" }
  Coordinate3 { point [ 0 0 0, 2 0 0, 2 1 0, 0 1e0 0 ] }
  Material { ambientColor 1 1 1 diffuseColor [ 1 0 0, 0 0 1 ] }
  MaterialBinding { value PER_FACE_INDEXED }
  Switch { DEF square IndexedFaceSet { coordIndex [ 0, 1, 2, -1, 0, 2, 3 ] materialIndex [ 1, 0 ] } }
  Separator { Translation { translation 0 0 +5 } USE square }
  RotationXYZ { axis X angle 1.5707963268 }
  USE square
}
"""
VRML = """#VRML V2.0 utf8
PROTO Lamp [ field SFFloat power 1 ] { PointLight { intensity IS power } }
Transform { translation 9 9 9 }
DEF Turned Transform {
  center 1 0 0 rotation 0 0 1 3.14159265359 scale 1 3 1
  children [ Shape {
    appearance Appearance { material Material { diffuseColor 0 1 0 } }
    geometry IndexedFaceSet {
      ccw FALSE coord Coordinate { point [ 0 0 0 2 0 0 2 1 0 0 1 0 ] } coordIndex [ 0 1 2 3 -1 ]
    }
  } ]
}
ROUTE clock.time TO Turned.set_scale
Lamp { power 2 }
"""
PPM = "P3\n# three by two\n3 2\n255\n255 0 0  0 255 0  0 0 255\n255 255 255  0 0 0  255 255 0\n"


def make_binary_ply(byte_order):
    """Return `PLY` in binary, with float64 coordinates."""
    header = PLY.partition("end_header\n")[0].replace("float", "double") + "end_header\n"
    data = header.replace("ascii", {"<": "binary_little_endian", ">": "binary_big_endian"}[byte_order]).encode()
    data += b"".join(
        struct.pack(byte_order + "4d", *point, quality) for quality, point in enumerate(SQUARE_VERTICES, 1)
    )
    return data + struct.pack(byte_order + "B4i3BB3i3B", 4, 0, 1, 2, 3, 255, 0, 0, 3, 0, 2, 1, 0, 0, 255)


BINARY_VTK = (
    b"# vtk DataFile Version 2.0\na strip\nBINARY\nDATASET POLYDATA\nPOINTS 4 float\n"
    + b"".join(struct.pack(">3f", *point) for point in SQUARE_VERTICES)
    + b"\nTRIANGLE_STRIPS 1 5\n"
    + struct.pack(">5i", 4, 0, 1, 3, 2)
    + b"\n"
)
TEXT_FILES = {"a.tm": TM, "a.mm": MM, "a.dat": DAT, "a.off": OFF, "a.ply": PLY, "a.vtk": VTK, "a.iv": INVENTOR}
TEXT_FILES |= {"a.wrl": VRML, "a.ppm": PPM}
FILE_CONTENTS = {name: text.encode() for name, text in TEXT_FILES.items()}
FILE_CONTENTS |= {"little.ply": make_binary_ply("<"), "big.ply": make_binary_ply(">"), "binary.vtk": BINARY_VTK}
FILE_CONTENTS |= {"binary.ppm": b"P6 2 2 255\n" + bytes(range(10, 22)), "a.wrz": gzip.compress(VRML.encode(), mtime=0)}

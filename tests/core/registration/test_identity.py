"""Detection of a target that is already in correspondence with the template."""

import numpy as np
from shapes import create_blob

from morphwright.core import Mesh
from morphwright.core.registration.identity import has_same_topology
from morphwright.core.registration.template import Template


def test_same_topology_requires_the_same_vertex_order():
    template = Template(create_blob(0))
    target = create_blob(1)
    permutation = np.random.default_rng(0).permutation(len(target.vertices))
    assert has_same_topology(template, target)
    assert not has_same_topology(template, Mesh(target.vertices[permutation], np.argsort(permutation)[target.faces]))
    assert not has_same_topology(template, target.with_vertices(target.vertices[permutation]))

"""`.params`: the fifteen parameters of a warp, or bootmodel's list of surfaces."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...settings import WarpSettings
from ..cell_values import parse_number
from ..errors import ParseError, wrap_read_errors
from ..mesh.records import parse_count, parse_numbers
from ..text import read_text
from .tokens import find_referenced_file

PARAMETERS_SUFFIX = ".params"


@dataclass(frozen=True)
class WarpParameters:
    """The format's parameters, in file order. The defaults correspond to those of `WarpSettings`."""

    gamma: float = 1
    alpha0: float = 0.01
    zeta0: float = 0
    eta: float = 0.8
    xi: float = 0.8
    rho: float = 1
    epsilon: float = 1e-6
    match_plane: float = 1
    add_vertices: float = 1
    n: float = 4
    max_springs: float = WarpSettings.extra_springs
    t0: float = 12
    t: float = 8
    cut_level: float = 0.003
    version: float = 0

    def to_warp_settings(self, template_vertices: Array) -> WarpSettings:
        """Return the closest `WarpSettings`, clamped to their ranges, for (V, 3) `template_vertices`.

        `gamma` is in the template's units. `alpha0` and `epsilon` weight squared terms, whereas the corresponding
        settings are lengths.
        """
        extents = np.nanmax(template_vertices, axis=0) - np.nanmin(template_vertices, axis=0)
        radius = float(np.nanmax(extents)) / 2
        decay_exponent = math.log(min(max(self.eta, 1e-9), 1), WarpParameters.eta) * min(self.t, 1e6) / WarpParameters.t
        values = {
            "colour_weight": self.gamma / (radius or 1),
            "normal_weight": self.rho,
            "stiffness": (self.alpha0 / WarpParameters.alpha0) ** 0.5,
            "stiffness_decay": WarpSettings.stiffness_decay**decay_exponent,
            "smoothness": (self.epsilon / WarpParameters.epsilon) ** 0.5,
            # The 2002 tools used pins only with modified source code, so nearly every file has zeta0 = 0.
            # That value must not disable pins that the user supplies.
            "pin_strength": self.zeta0 or 1,
            "extra_springs": round(self.max_springs),
            "iterations": round(WarpSettings.iterations * self.t / WarpParameters.t),
            "cut_level": self.cut_level,
        }
        ranges = {setting.name: setting.metadata["range"] for setting in fields(WarpSettings)}
        clamped_values: dict[str, Any] = {
            name: min(max(value, ranges[name][0]), ranges[name][1]) for name, value in values.items()
        }
        return WarpSettings(**clamped_values)

    @property
    def adds_vertices(self) -> bool:
        return self.add_vertices < 0


DEFAULT_PARAMETER_VALUES = tuple(getattr(WarpParameters, parameter.name) for parameter in fields(WarpParameters)[:14])


@dataclass(frozen=True)
class BootmodelConfig:
    """The paths in a bootmodel file. The first of `surface_paths` is the base."""

    parameters_path: Path
    surface_paths: tuple[Path, ...]


def read_warp_parameters(path: Path) -> WarpParameters:
    with wrap_read_errors(path):
        values = parse_numbers(read_text(path))
        if len(values) not in (14, 15):
            raise ParseError(f"expected 14 or 15 warp parameters, got {len(values)}")
        for parameter, value in zip(fields(WarpParameters), values, strict=False):
            if not np.isfinite(value) or (value < 0 and parameter.name not in ("match_plane", "add_vertices")):
                raise ParseError(f"parameter {parameter.name} has the invalid value {value:g}")
        return WarpParameters(*values.tolist())


def read_bootmodel(path: Path) -> BootmodelConfig:
    with wrap_read_errors(path):
        parameters_name, *tokens = read_text(path).split()
        if parse_number(parameters_name) is not None:
            raise ParseError("contains warp parameters, not a list of surfaces; pass it with --params")
        surface_count = parse_count(tokens[0] if tokens else "", "the surface count")
        surface_names = tokens[1:]
        if len(surface_names) != surface_count or not surface_count:
            raise ParseError(
                f"declares {surface_count} surfaces and names {len(surface_names)}; names cannot contain spaces"
            )
        return BootmodelConfig(
            find_referenced_file(parameters_name, path),
            tuple(find_referenced_file(name, path) for name in surface_names),
        )

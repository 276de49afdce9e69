"""Configuration of Cycles, EEVEE and Workbench."""

from typing import Any

import bpy

from ...core.rendering.settings import PictureSettings

_ENGINE_IDENTIFIERS = {"cycles": "CYCLES", "eevee": "BLENDER_EEVEE", "workbench": "BLENDER_WORKBENCH"}
# In order of preference.
_GPU_DEVICE_TYPES = ("OPTIX", "CUDA", "HIP", "METAL", "ONEAPI")
# The anti-aliasing sample counts that Workbench supports.
_WORKBENCH_SAMPLE_COUNTS = (5, 8, 11, 16, 32)
_DEFAULT_WORKBENCH_SAMPLES = 8
_DEFAULT_EEVEE_SAMPLES = 16
_DEFAULT_CYCLES_ANIMATION_SAMPLES = 4
_DEFAULT_CYCLES_STILL_SAMPLES = 12
# Multiplies the default Cycles sample count in a Blender without OpenImageDenoise.
_NO_DENOISER_SAMPLE_FACTOR = 8


def configure_engine(scene: Any, settings: PictureSettings, is_studio: bool) -> None:
    """Set the engine, sample count and device. The studio gets fast defaults; a user's scene keeps its settings.

    The default sample counts do not depend on the device, so that frames from several machines are consistent.
    """
    default_engine = "CYCLES" if is_studio else scene.render.engine
    scene.render.engine = _ENGINE_IDENTIFIERS.get(settings.engine, default_engine)
    sample_count = settings.samples
    if scene.render.engine == "CYCLES":
        import _cycles

        has_denoiser = bool(_cycles.with_openimagedenoise)
        cycles = scene.cycles
        cycles.device = "GPU" if settings.gpu and _enable_gpu() else "CPU"
        if is_studio:
            _apply_fast_cycles_settings(scene)
            is_still = scene.frame_start == scene.frame_end
            default_count = _DEFAULT_CYCLES_STILL_SAMPLES if is_still else _DEFAULT_CYCLES_ANIMATION_SAMPLES
            sample_count = sample_count or default_count * (1 if has_denoiser else _NO_DENOISER_SAMPLE_FACTOR)
        cycles.use_denoising &= has_denoiser
        cycles.samples = sample_count or cycles.samples
    elif sample_count or is_studio:
        scene.eevee.taa_render_samples = sample_count or _DEFAULT_EEVEE_SAMPLES
        requested_count = sample_count or _DEFAULT_WORKBENCH_SAMPLES
        nearest_count = min(_WORKBENCH_SAMPLE_COUNTS, key=lambda count: abs(count - requested_count))
        scene.display.render_aa = "FXAA" if sample_count == 1 else str(nearest_count)


def _apply_fast_cycles_settings(scene: Any) -> None:
    scene.render.use_persistent_data = True
    cycles = scene.cycles
    cycles.max_bounces = 8
    cycles.diffuse_bounces = 1
    cycles.glossy_bounces = 1
    cycles.caustics_reflective = False
    cycles.caustics_refractive = False
    cycles.use_light_tree = False
    cycles.use_adaptive_sampling = False
    cycles.use_denoising = True
    cycles.denoising_use_gpu = cycles.device == "GPU"
    cycles.denoising_prefilter = "FAST"
    cycles.denoising_quality = "BALANCED"


def _enable_gpu() -> bool:
    """Return whether a GPU is enabled: by the preferences, or else by enabling the first usable device type."""
    blender_preferences: Any = bpy.context.preferences
    preferences = blender_preferences.addons["cycles"].preferences
    if preferences.has_active_device():
        return True
    supported_types = [device_type for device_type, *_ in preferences.get_device_types(bpy.context)]
    for device_type in _GPU_DEVICE_TYPES:
        if device_type not in supported_types:
            continue
        devices = preferences.get_devices_for_type(device_type)
        if any(device.type == device_type for device in devices):
            preferences.compute_device_type = device_type
            for device in devices:
                device.use = device.type == device_type
            # Blender also lists devices whose driver is too old for this type.
            if preferences.has_active_device():
                return True
    return False

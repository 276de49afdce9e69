"""Whether this installation has bpy, and the command that installs Morphwright with it."""

import sys
from importlib.util import find_spec

_INSTALL_COMMAND = "uv tool install --python 3.13"


def is_bpy_installed() -> bool:
    return "bpy" in sys.modules or find_spec("bpy") is not None


def format_install_instruction() -> str:
    """Return a clause that ends with the install command.

    Morphwright is not on PyPI, so the command names a source and never the bare package name.
    """
    import shlex
    import subprocess

    source = _find_install_source()
    if source is None:
        return f"to get it, run this in a checkout of Morphwright: {_INSTALL_COMMAND} ."
    quote_arguments = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return f"to get it, run: {_INSTALL_COMMAND} {quote_arguments([source])}"


def _find_install_source() -> str | None:
    """Return the path or URL that the installer recorded in `direct_url.json` (PEP 610).

    Return None if there is no record, or if the path no longer exists.
    """
    import json
    from importlib import metadata
    from pathlib import Path

    try:
        record = json.loads(metadata.distribution("morphwright").read_text("direct_url.json") or "")
        url: str = record["url"]
        if vcs_info := record.get("vcs_info"):
            return f"{vcs_info['vcs']}+{url}@{vcs_info['commit_id']}"
        if not url.startswith("file:"):
            return url
        path = Path.from_uri(url)
    except (metadata.PackageNotFoundError, KeyError, ValueError):
        return None
    return str(path) if path.exists() else None

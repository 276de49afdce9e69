"""Starting headless Chromium, with no network beyond this machine."""

import os
import shutil

import pytest


def create_chromium_command(profile_directory, url, *flags):
    """Return the command that opens `url`. The test is skipped without Chromium."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    flags += ("headless", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update")
    flags += ("disable-sync", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    flags += (f"user-data-dir={profile_directory}",)
    flags += ("no-sandbox",) if hasattr(os, "geteuid") and os.geteuid() == 0 else ()
    return [browser, *(f"--{flag}" for flag in flags), url]

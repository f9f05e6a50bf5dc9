"""Builds the wheel for pip. maturin packs either a module or a command, so this adds the command."""

import argparse
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import maturin  # type: ignore[import-not-found]
from prefix import NAME, PROGRAM, ROOT, build_files

Settings = Mapping[str, object] | None
# maturin packs the folder that is named after the native module, and pip spreads it over the prefix.
DATA = ROOT / f"{NAME}._native.data"

# maturin would warn that it is not the backend.
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
build_sdist = maturin.build_sdist
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with staged(config_settings):
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with staged(config_settings):
        return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))


@contextmanager
def staged(settings: Settings) -> Iterator[None]:
    """Holds the command and its files in `DATA`, built in the profile that maturin will use."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    profile = parser.parse_known_args(maturin.get_maturin_pep517_args(settings))[0].profile
    shutil.rmtree(DATA, ignore_errors=True)
    try:
        for name, data in build_files(profile).items():
            path = DATA / (f"scripts/{NAME}" if name == PROGRAM else f"data/{name}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            path.chmod(0o755 if name == PROGRAM else 0o644)
        yield
    finally:
        shutil.rmtree(DATA, ignore_errors=True)

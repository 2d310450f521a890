"""Where shipped files, downloaded models and data live."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent


def _shipped(name: str) -> Path:
    # A wheel carries these inside the package; a checkout keeps them beside it.
    inside = _PACKAGE / name
    return inside if inside.is_dir() else _PACKAGE.parent / name


PROMPTS = _shipped("prompts")
WEB = _shipped("web")


def model_cache() -> Path:
    """One folder for all of this user's data folders, so that a model is downloaded once."""
    return Path(os.environ.get("COMPANION_CACHE") or platformdirs.user_cache_path("companion")) / "models"


def default_data() -> Path:
    return platformdirs.user_data_path("companion")

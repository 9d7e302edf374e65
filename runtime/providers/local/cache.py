"""Where models are kept, and what the built-in one still has to download. It needs no network."""

import hashlib
from pathlib import Path

from platformdirs import user_cache_path

from pagefault.runtime.providers.vendors import BUILT_IN

# Its publisher's own conversion, with as many bits as ours.
READY_REPOSITORY, READY_BUILD = f"{BUILT_IN}-GGUF", "Q4_0"
_READY_BYTES = 1_453_389_088


def default_cache() -> Path:
    return user_cache_path("pagefault")


def built_in_download_bytes() -> int:
    """0 if the built-in model is on this machine."""
    folder = hub_folder(default_cache() / "models", BUILT_IN, None)
    return 0 if any(folder.glob("ready/*.gguf")) else _READY_BYTES


def hub_folder(models: Path, name: str, file: str | None) -> Path:
    return model_folder(models, name, f"{name}:{file}".lower())


def model_folder(models: Path, name: str, identity: str) -> Path:
    digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
    return models / f"{Path(name).name.lower()}-{digest}"

"""Throwaway environments. Each peer gets its own, so that none pays for another's imports."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

_SAME_SDK = f"openai=={version('openai')}"
REQUIREMENTS = {
    "langgraph": [
        "langgraph>=1.3.6,<1.4",
        "langgraph-checkpoint-sqlite>=3.1,<4",
        "langchain>=1.7,<2",
        "langchain-openai>=1.8,<2",
        "orjson>=3,<4",  # Its SQLite store imports this without declaring it.
        "fastembed>=0.10,<0.11",
        "sqlean.py>=3.47,<4",
        _SAME_SDK,
    ],
    "mem0": [
        "mem0ai>=2.2,<2.3",
        "fastembed>=0.10,<0.11",
        "qdrant-client>=1.21,<2",
        "spacy>=3.8,<3.9",
        _SAME_SDK,
    ],
    "charts": ["matplotlib>=3.11,<4"],
}


def install(name: str, scratch: Path) -> Path:
    """Returns the new environment's interpreter, which is the same Python as this one."""
    folder = scratch / f"{name}-environment"
    # Seeded with pip, which Mem0 uses to install spaCy's model.
    _uv("venv", "--quiet", "--seed", "--python", sys.executable, folder)
    _uv("pip", "install", "--quiet", "--python", folder, *REQUIREMENTS[name])
    return folder / "bin" / "python"


def versions(*pythons: Path) -> dict[str, str]:
    """Of Pagefault, and of the packages above that these environments hold."""
    wanted = {re.split("[=>]", line)[0] for lines in REQUIREMENTS.values() for line in lines}
    found = {"pagefault": version("pagefault"), "openai": version("openai")}
    for python in pythons:
        listed = json.loads(_uv("pip", "list", "--quiet", "--python", python, "--format=json"))
        found |= {p["name"]: p["version"] for p in listed if p["name"] in wanted}
    return found


def keep_peers_private(scratch: Path) -> None:
    """No telemetry or tracing, and no files outside `scratch`."""
    os.environ.update(
        MEM0_TELEMETRY="False",
        MEM0_DIR=str(scratch / "mem0"),
        FASTEMBED_CACHE_PATH=str(scratch / "fastembed"),
        HF_HUB_DISABLE_TELEMETRY="1",
        ORT_DISABLE_TELEMETRY="1",
        HF_HUB_DISABLE_PROGRESS_BARS="1",
        LANGSMITH_TRACING="false",
        LANGSMITH_TRACING_V2="false",
    )


def _uv(*arguments: str | Path) -> str:
    try:
        return subprocess.check_output(["uv", *arguments], text=True)
    except FileNotFoundError:
        raise SystemExit("The peers are installed with uv. Run: pip install uv") from None
    except subprocess.CalledProcessError:
        raise SystemExit("uv could not set up a peer. Its error is above.") from None

"""Downloads a model's files from the Hugging Face Hub, into its client's cache."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pagefault.foundation.progress import OnProgress, Progress


def download(repository: str, files: Iterable[str], progress: OnProgress) -> Path:
    """Returns the folder of the last."""
    import huggingface_hub as hub
    from huggingface_hub import constants

    @contextmanager
    def bar(*, total: int | None, initial: int, **_: object) -> Iterator[Any]:
        done = initial

        def update(size: int) -> None:
            nonlocal done
            done += size
            progress(Progress(f"Downloading {repository}", done, total or done, "bytes"))

        yield SimpleNamespace(update=update)

    constants.HF_HUB_DISABLE_TELEMETRY = True
    for name in files:
        path = hub.hf_hub_download(repository, name, tqdm_class=bar)  # type: ignore[call-overload]
    return Path(path).parent

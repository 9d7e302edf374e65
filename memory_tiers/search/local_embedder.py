"""A sentence model in ONNX form, from the Hugging Face Hub or a folder, run in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from pagefault.foundation import forks
from pagefault.foundation.errors import ModelError
from pagefault.foundation.progress import OnProgress, Progress
from pagefault.foundation.text import one_line

if TYPE_CHECKING:
    from pagefault.memory_tiers.search.onnx_model import OnnxModel

# In order of preference: 8-bit weights rank as well as full ones, in a quarter of the memory.
_GRAPHS = (
    "onnx/model_quantized.onnx",
    "onnx/model_quint8_avx2.onnx",
    "model_quantized.onnx",
    "onnx/model.onnx",
    "model.onnx",
)
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"


class LocalEmbedder:
    """Nothing is downloaded, imported or loaded before the first text."""

    def __init__(self, source: Path | str, progress: OnProgress) -> None:
        self.name = f"local/{source}"
        self._source, self._progress = source, progress
        self._loading = forks.lock()
        self._model: OnnxModel | None = None
        forks.in_child(self.close)  # The model's threads are not there.

    def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        with self._loading:
            if self._model is None:
                source = self._source
                folder = source if isinstance(source, Path) else _fetch(source, self._progress)
                with forks.held_off():
                    self._model = _load(folder)
            model = self._model
        with forks.held_off():
            return model.embed(texts)

    def close(self) -> None:
        self._model = None


def _load(folder: Path) -> "OnnxModel":
    if not (graph := _graph(folder)):
        raise ModelError(f"{folder} needs a {_TOKENIZER} and a model.onnx. Name another folder.")
    from pagefault.memory_tiers.search.onnx_model import OnnxModel

    return OnnxModel(graph, folder / _TOKENIZER, folder / _POOLING)


def _graph(folder: Path) -> Path | None:
    graphs = (folder / name for name in _GRAPHS if (folder / name).is_file())
    return next(graphs, None) if (folder / _TOKENIZER).is_file() else None


def _fetch(repository: str, progress: OnProgress) -> Path:
    """The model's folder in the Hub client's cache. The Hub is asked only if it isn't there."""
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
    try:
        held = hub.try_to_load_from_cache(repository, _TOKENIZER)
        if isinstance(held, str) and _graph(Path(held).parent):
            return Path(held).parent
        files = hub.list_repo_files(repository)
        graph = next((name for name in _GRAPHS if name in files), None)
        if not graph or _TOKENIZER not in files:
            raise ModelError(f"{repository} has no ONNX model. Name a repository that has one.")
        # The tokenizer comes last, so that finding it means that the rest is there.
        for name in (_POOLING, f"{graph}_data", graph, _TOKENIZER):
            if name in files:
                path = hub.hf_hub_download(repository, name, tqdm_class=bar)  # type: ignore[call-overload]
        return Path(path).parent
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(
            f"Cannot download the embedder {repository} ({one_line(str(error), 60)}). "
            "Check the name and go online once, or give a folder as local/PATH."
        ) from error

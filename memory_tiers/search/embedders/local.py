"""Runs a sentence model in this process, and downloads it if need be."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from pagefault.foundation import forks
from pagefault.foundation.errors import ModelError
from pagefault.foundation.progress import OnProgress
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.hub import download

_LONGEST_TOKENS = 256
_BATCH_TOKENS = 512
_MOST_THREADS = 8
_REMEMBERED = 256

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


class OnnxModel:
    def __init__(self, folder: Path) -> None:
        if not (graph := _graph(folder)):
            needs = f"a {_TOKENIZER} and a model.onnx"
            raise ModelError(f"{folder} needs {needs}. Name another folder.")
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(folder / _TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, Truncation(_LONGEST_TOKENS)
        self._tokenizer = tokenizer.compile()
        pooling_file = folder / _POOLING
        pooling = json.loads(pooling_file.read_bytes()) if pooling_file.exists() else {}
        self._first_token_only = bool(pooling.get("pooling_mode_cls_token"))

        # Unless told so before it loads, it makes a device id and reports to Microsoft.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime  # type: ignore[import-untyped]

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # The arena never gives memory back.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        # Threads that share one small batch spend much of their time on the sharing.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [declared.name for declared in self._session.get_inputs()]

    def embed(self, texts: Sequence[str]) -> list[Any]:
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        # Texts of like length go together, so that little of a batch is padding.
        waiting = sorted(range(len(texts)), key=lambda i: -len(tokens[i]))
        order, batches = waiting, []
        while waiting:
            count = _BATCH_TOKENS // max(1, len(tokens[waiting[0]]))
            batches.append([tokens[i] for i in waiting[:count]])
            waiting = waiting[count:]
        vectors = dict(zip(order, chain.from_iterable(self._run_all(batches)), strict=True))
        return [vectors[i] for i in range(len(texts))]

    def _run_all(self, batches: list[list[list[int]]]) -> list[Any]:
        if (threads := min(len(batches), os.cpu_count() or 1, _MOST_THREADS)) > 1:
            # A pool takes no work once the main thread has ended.
            with suppress(RuntimeError), ThreadPoolExecutor(threads) as pool:
                return list(pool.map(self._run, batches))
        return list(map(self._run, batches))

    def _run(self, tokens: list[list[int]]) -> Any:
        import numpy as np

        ids = np.zeros((len(tokens), len(tokens[0])), dtype=np.int64)
        mask = np.zeros_like(ids)
        for row, text in enumerate(tokens):
            ids[row, : len(text)], mask[row, : len(text)] = text, 1
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: known[name] for name in self._inputs})[0]
        if states.ndim == 2:
            return states
        if self._first_token_only:
            return states[:, 0]
        return np.einsum("btd,bt->bd", states, mask.astype(np.float32))


class LocalEmbedder:
    """A sentence model in ONNX form, from the Hugging Face Hub or a folder, run in this process.
    Nothing is downloaded, imported or loaded before the first text."""

    def __init__(self, source: Path | str, progress: OnProgress) -> None:
        self.name = f"local/{source}"
        self._source, self._progress = source, progress
        self._loading, self._remembering = forks.lock(), forks.lock()
        self._model: OnnxModel | None = None
        self._recent: LRUCache[int, Sequence[float]] = LRUCache(_REMEMBERED)
        forks.in_child(self.close)  # Any threads that its libraries started are not there.

    def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """A message comes twice: alone as the query for its turn, and later as an item."""
        with self._loading:
            if self._model is None:
                source = self._source
                held = source if isinstance(source, Path) else _downloaded(source)
                folder = held or _download(str(source), self._progress)
                with forks.held_off():
                    self._model = OnnxModel(folder)
            model = self._model
        with forks.held_off():
            with self._remembering:
                known = {
                    text: self._recent[hash(text)] for text in texts if hash(text) in self._recent
                }
            new = [text for text in dict.fromkeys(texts) if text not in known]
            known.update(zip(new, model.embed(new), strict=True))
            if len(texts) == 1:
                with self._remembering:
                    self._recent[hash(texts[0])] = known[texts[0]]
        return [known[text] for text in texts]

    def close(self) -> None:
        self._model = None


def _graph(folder: Path) -> Path | None:
    graphs = (folder / name for name in _GRAPHS if (folder / name).is_file())
    return next(graphs, None) if (folder / _TOKENIZER).is_file() else None


def _downloaded(repository: str) -> Path | None:
    """The model's folder in the Hub client's cache. The client is slow to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    root = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    with suppress(OSError, ValueError):
        folder = root / "snapshots" / (root / "refs" / "main").read_text(encoding="utf-8")
        return folder if _graph(folder) else None
    return None


def _download(repository: str, progress: OnProgress) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        files = hub.list_repo_files(repository)
        graph = next((name for name in _GRAPHS if name in files), None)
        if not graph or _TOKENIZER not in files:
            raise ModelError(f"{repository} has no ONNX model. Name a repository that has one.")
        # The tokenizer comes last, so that finding it means that the rest is there.
        wanted = (_POOLING, f"{graph}_data", graph, _TOKENIZER)
        return download(repository, [name for name in wanted if name in files], progress)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(
            f"Cannot download the embedder {repository} ({one_line(str(error), 60)}). "
            "Check the name and go online once, or give a folder as local/PATH."
        ) from error

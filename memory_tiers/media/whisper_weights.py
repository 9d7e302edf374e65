"""Gets a Whisper model ready: downloads its makers' weights, and converts them once to the 8-bit
form that CTranslate2 runs. That library's own converter needs PyTorch."""

import hashlib
import json
import shutil
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from pagefault.foundation.errors import ModelError
from pagefault.foundation.files import located
from pagefault.foundation.progress import OnProgress
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.hub import download

TOKENIZER = "tokenizer.json"
_WEIGHTS, _CONVERTED = "model.safetensors", "model.bin"
_FILES = ("config.json", "generation_config.json", TOKENIZER, _WEIGHTS)


def converted_folder(model: str) -> Path:
    """Where the model is, or will be. A folder that is in CTranslate2's form is used as it is."""
    if (located(model) / _CONVERTED).is_file():
        return located(model)
    digest = hashlib.sha256(model.encode(errors="replace")).hexdigest()[:12]
    return user_cache_path("pagefault") / "models" / f"{Path(model).name.lower()}-{digest}"


def prepare(model: str, progress: OnProgress) -> Path:
    """`model` is a repository on the Hugging Face Hub, or a folder."""
    if (ready := converted_folder(model)).is_dir():
        return ready
    try:
        ready.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{ready}.lock"), TemporaryDirectory(dir=ready.parent) as drafts:
            if not ready.is_dir():
                source = located(model)
                source = source if source.is_dir() else download(model, _FILES, progress)
                (draft := Path(drafts, "model")).mkdir()
                _convert(source, draft)
                draft.rename(ready)
    except Exception as error:
        raise ModelError(
            f"Cannot get the transcriber {model} ({one_line(str(error), 80)}). Check that it is "
            "a Whisper model and go online once, or give a folder as local/PATH."
        ) from error
    return ready


def _convert(source: Path, target: Path) -> None:
    from ctranslate2.specs import WhisperSpec
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    sizes, generation = (json.loads((source / name).read_bytes()) for name in _FILES[:2])
    counts = product(("encoder", "decoder"), ("layers", "attention_heads"))
    spec = WhisperSpec(*(sizes[f"{half}_{count}"] for half, count in counts))
    _fill(spec, load_file(source / _WEIGHTS))
    tokenizer = Tokenizer.from_file(source / TOKENIZER).compile()
    spec.register_vocabulary([tokenizer.id_to_token(id) for id in range(sizes["vocab_size"])])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    shutil.copyfile(source / TOKENIZER, target / TOKENIZER)


def _fill(spec: Any, weights: dict[str, Any]) -> None:
    import numpy as np

    def weight(name: str) -> Any:
        return weights.pop(f"model.{name}").astype(np.float32, copy=False)

    def linear(into: Any, *names: str) -> None:
        """Several are fused into one. Keys have no bias."""
        matrices = [weight(f"{name}.weight") for name in names]
        biases = [
            np.zeros(len(matrix), np.float32) if name.endswith("k_proj") else weight(f"{name}.bias")
            for name, matrix in zip(names, matrices, strict=True)
        ]
        into.weight, into.bias = np.concatenate(matrices), np.concatenate(biases)

    def norm(into: Any, name: str) -> None:
        into.gamma, into.beta = weight(f"{name}.weight"), weight(f"{name}.bias")

    def attention(into: Any, name: str, *fused: str) -> None:
        for each, parts in zip(into.linear, fused, strict=True):
            linear(each, *(f"{name}.{part}_proj" for part in parts.split()))
        norm(into.layer_norm, f"{name}_layer_norm")

    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    words = weight("decoder.embed_tokens.weight")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = words
    for name, half in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        half.position_encodings.encodings = weight(f"{name}.embed_positions.weight")
        norm(half.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(half.layer):
            at = f"{name}.layers.{number}"
            attention(layer.self_attention, f"{at}.self_attn", "q k v", "out")
            if name == "decoder":
                attention(layer.attention, f"{at}.encoder_attn", "q", "k v", "out")
            linear(layer.ffn.linear_0, f"{at}.fc1")
            linear(layer.ffn.linear_1, f"{at}.fc2")
            norm(layer.ffn.layer_norm, f"{at}.final_layer_norm")

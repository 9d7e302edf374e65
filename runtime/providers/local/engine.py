"""llama.cpp's server, on threads of this process."""

import ctypes
import os
import secrets
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
import psutil

from pagefault.foundation.errors import ModelError
from pagefault.foundation.text import one_line

CHAT_SLOT, SIDE_SLOT = _SLOTS = (0, 1)
# The server notices a cancelled request or a shutdown only between batches.
_CPU_BATCH, _GPU_BATCH = 64, 512
_SILENT = -1


class Engine:
    """Serves one model on a loopback port, to whoever has `key`. Each of its slots remembers
    the last prompt that it read, of up to `window` tokens, and can be saved in `saves`."""

    def __init__(self, gguf: Path, window: int, template: str | None, saves: Path) -> None:
        # OpenMP reads this as it loads. By default its threads spin while they wait for each
        # other, which is five times slower when another program wants the same cores.
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
        import xllamacpp

        self.saves = saves
        self.key = secrets.token_urlsafe()
        devices = [device["name"] for device in xllamacpp.get_device_info()]
        on_gpu = bool(set(devices) - {"CPU", "BLAS"})
        stat = gguf.stat()
        self.identity = (xllamacpp.__version__, devices, str(gguf), stat.st_size, stat.st_mtime_ns)
        """All that decides whether a saved slot can be restored."""

        params = xllamacpp.CommonParams()
        params.model.path = str(gguf)
        params.chat_template = template or ""
        params.api_keys = [self.key]
        params.ui = False
        params.verbosity = _SILENT
        params.warmup = False
        params.n_parallel = len(_SLOTS)
        params.n_ctx = window * len(_SLOTS)
        params.cache_ram_mib = 1024  # Other conversations' prompts, while they wait for a slot.
        params.cache_idle_slots = False
        params.slot_save_path = f"{saves}{os.sep}"
        params.n_batch = params.n_ubatch = _GPU_BATCH if on_gpu else _CPU_BATCH
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _cores()
        params.sampling.temp = 0
        if not on_gpu:
            params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        try:
            # The server stops when its last reference goes, so this list holds the only one.
            running = [xllamacpp.Server(params)]
        except RuntimeError as error:
            raise ModelError(
                f"llama.cpp cannot load {gguf}. Delete the file if it is damaged, lower "
                "context_tokens if memory is short, or choose another model."
            ) from error
        _end_global_thread()
        self.url: str = running[0].listening_address
        # No proxy from the environment may come between the process and itself.
        self.http = httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.key}"},
            timeout=None,
            trust_env=False,
        )
        self.close = weakref.finalize(self, _stop, self.http, running)
        properties = self.http.get("/props").json()
        self.window: int = properties["default_generation_settings"]["n_ctx"]
        self.takes_tools: bool = properties["chat_template_caps"]["supports_tools"]

    def post(self, path: str, **body: object) -> Any:
        """Call one of llama.cpp's own routes."""
        try:
            response = self.http.post(path, json=body)
        except httpx2.HTTPError as error:
            raise ModelError(f"llama.cpp has stopped ({error}). Restart Pagefault.") from error
        if response.is_error:
            raise ModelError(f"llama.cpp failed: {one_line(response.text)}. Try another model.")
        return response.json()


def _stop(http: httpx2.Client, running: list[Any]) -> None:
    http.close()
    running.clear()


def _end_global_thread() -> None:
    """It expires resumable streams, which we do not use. A forked child would wait for it as it
    exits, and abort. The binding does not wrap `server_stream_session_manager_stop()`."""
    with suppress(AttributeError, OSError):
        library = ctypes.CDLL(sys.modules["xllamacpp.xllamacpp"].__file__)
        library._Z34server_stream_session_manager_stopv()


def _cores() -> int:
    physical = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else physical
    return min(physical, allowed)

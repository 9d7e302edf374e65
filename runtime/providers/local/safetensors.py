"""Reads safetensors files a few rows at a time. The `safetensors` package needs torch for
bfloat16, which is what models are published in."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_MAX_HEADER_BYTES = 100_000_000  # The format's own limit.


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    path: Path
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(_STORED_AS[self.dtype]).itemsize

    def rows(self, start: int, stop: int) -> NDArray[np.float32]:
        stored, width = np.dtype(_STORED_AS[self.dtype]), math.prod(self.shape[1:])
        count = (min(stop, self.shape[0]) - start) * width
        offset = self.offset + start * width * stored.itemsize
        values = np.fromfile(self.path, stored, count, offset=offset)
        if self.dtype == "BF16":  # The upper half of a float32.
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(-1, *self.shape[1:])


def read_tensors(path: Path) -> list[Tensor]:
    """List a file's tensors. Raises ValueError if it is damaged, or is already quantized."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if not 0 < length <= _MAX_HEADER_BYTES:
            raise ValueError(f"{path.name} is not a safetensors file")
        header = json.loads(file.read(length))
    header.pop("__metadata__", None)
    tensors = [
        Tensor(name, tuple(it["shape"]), it["dtype"], path, 8 + length + it["data_offsets"][0])
        for name, it in header.items()
    ]
    file_size = path.stat().st_size
    for tensor in tensors:
        if tensor.dtype not in _STORED_AS:
            raise ValueError(f"{path.name} holds {tensor.dtype} weights")
        if tensor.offset + tensor.nbytes > file_size:
            raise ValueError(f"{path.name} is cut short")
    return tensors

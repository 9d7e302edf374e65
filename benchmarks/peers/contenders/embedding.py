"""Pagefault's default embedder, as a peer's user would load it."""

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

DIMENSIONS = 384


def load(name: str) -> TextEmbedding:
    TextEmbedding.add_custom_model(
        name,
        PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=name),
        dim=DIMENSIONS,
        model_file="onnx/model_quantized.onnx",
    )
    # By default its idle threads spin, which would count as the peer's CPU.
    return TextEmbedding(name, threads=1)

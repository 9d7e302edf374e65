"""Mem0 on its default embedded Qdrant, with keyword search, and a store for each conversation."""

from pathlib import Path
from typing import Any

from fastembed import SparseTextEmbedding
from mem0 import Memory
from mem0.utils.spacy_models import get_nlp_lemma
from spacy.lang.en import STOP_WORDS

from benchmarks.peers.contenders import embedding
from benchmarks.peers.contenders.serving import serve


class Mem0Search:
    def __init__(self, home: str, url: str, embedder: str) -> None:
        self._home, self._url, self._embedder = Path(home), url, embedder
        self._memory: Any = None
        if not get_nlp_lemma():
            raise SystemExit("Mem0 would rank worse without spaCy's en_core_web_sm. See the docs.")
        self._dense = embedding.load(embedder)
        # All that BM25 would download is a list of stop words.
        self._sparse = SparseTextEmbedding(
            "Qdrant/bm25", specific_model_path=home, stopwords=STOP_WORDS
        )

    def begin(self, name: str) -> None:
        self.close()
        vectors = {"path": str(self._home / name), "embedding_model_dims": embedding.DIMENSIONS}
        self._memory = Memory.from_config(
            {
                "llm": {"config": {"api_key": "none", "openai_base_url": self._url}},
                "embedder": {"provider": "fastembed", "config": {"model": self._embedder}},
                "vector_store": {"provider": "qdrant", "config": vectors},
                "history_db_path": str(self._home / f"{name}.db"),
            }
        )
        self._memory.embedding_model.dense_model = self._dense
        self._memory.vector_store._bm25_encoder = self._sparse

    def add(self, messages: list[dict[str, Any]]) -> list[str]:
        said = [{"role": "user", "content": f"{m['name']}: {m['content']}"} for m in messages]
        return _ids(self._memory.add(said, user_id="ada", infer=False))

    def search(self, query: str, limit: int) -> list[str]:
        return _ids(self._memory.search(query, top_k=limit, filters={"user_id": "ada"}))

    def close(self) -> None:
        if self._memory:
            self._memory.vector_store.client.close()
            self._memory.close()


def _ids(answer: dict[str, Any]) -> list[str]:
    return [memory["id"] for memory in answer["results"]]


if __name__ == "__main__":
    serve(Mem0Search)

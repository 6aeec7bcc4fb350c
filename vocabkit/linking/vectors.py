"""The int8 vectors of an index, and nearest-neighbor search over them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import ceil, isqrt
from pathlib import Path

import numpy as np
import torch

from vocabkit.errors import VocabkitError
from vocabkit.io.outputs import atomic_write, translate_write_errors
from vocabkit.linking.names import Array
from vocabkit.linking.normalization import normalize_for_encoder
from vocabkit.models.encoder import Encoder
from vocabkit.progress import track_progress

VECTORS_FILE = "vectors.npy"
CLUSTERS_FILE = "clusters.faiss"
WORDS_FILE = "words.txt"
WORD_VECTORS_FILE = "word_vectors.npy"

Encode = Callable[[Sequence[str]], Array]
"""Returns an int8 row for each text."""

_SAMPLES_PER_CLUSTER = 40
# A mention that is not a name lies between clusters. With an eighth of them probed and no rescoring, a tenth
# of the links differ from those of exact search.
_PROBED_FRACTION = 0.6
_RESCORED_COUNT = 1024
_ADD_BATCH_SIZE = 2**15


class VectorIndex:
    """The vectors of an index's names. Search is approximate if `directory` has clusters, else exact."""

    def __init__(self, directory: Path) -> None:
        self.values = np.asarray(np.load(directory / VECTORS_FILE, mmap_mode="r"))
        self.clusters = None
        if (directory / CLUSTERS_FILE).exists():
            import faiss

            self.clusters = faiss.read_index(str(directory / CLUSTERS_FILE), faiss.IO_FLAG_MMAP_IFC)
            self.clusters.nprobe = ceil(self.clusters.nlist * _PROBED_FRACTION)

    def search(self, queries: Array, count: int) -> tuple[Array, Array]:
        """Return for each query the rows of its `count` nearest names, and their exact cosines."""
        count = min(count, len(self.values))
        queries = normalize_vectors(queries)
        if self.clusters is None:
            top = (torch.from_numpy(queries) @ self._normalized_values.T).topk(count)
            return top.indices.numpy(), top.values.numpy()
        _, rows = self.clusters.search(_pad_dimensions(queries), _RESCORED_COUNT)
        cosines = np.stack(
            [normalize_vectors(self.values[hits]) @ query for hits, query in zip(rows, queries, strict=True)]
        )
        top = torch.from_numpy(np.where(rows < 0, -1, cosines)).topk(count)  # Faiss pads its results with -1
        return np.take_along_axis(rows.clip(min=0), top.indices.numpy(), 1), top.values.numpy()

    @cached_property
    def _normalized_values(self) -> torch.Tensor:
        return torch.from_numpy(normalize_vectors(self.values))


def encode_texts(encoder: Encoder, texts: Sequence[str]) -> Array:
    """Return the vector of each text, scaled to fill the range of int8. Scaling does not change a cosine.

    Names and mentions are texts of one kind, so both get the query prompt.
    """
    rows_by_text: dict[str, int] = {}
    rows = [rows_by_text.setdefault(normalize_for_encoder(text), len(rows_by_text)) for text in texts]
    vectors = encoder.encode(list(rows_by_text), "query")
    if vectors.is_sparse:
        raise VocabkitError(f"{encoder.name}: gives sparse vectors; an index needs a dense model")
    scaled = vectors * (127 / vectors.abs().amax(1, keepdim=True).clamp(min=1e-12))
    return scaled[rows].round().to(torch.int8).cpu().numpy()


def reuse_vectors(stored_texts: Iterable[str], vectors_path: Path, encode: Encode) -> Encode:
    """Return a function that reads the vectors of `stored_texts` from a file, and encodes other texts."""
    stored_vectors = np.asarray(np.load(vectors_path, mmap_mode="r"))
    rows = {text: row for row, text in enumerate(stored_texts)}

    def encode_missing(texts: Sequence[str]) -> Array:
        vectors: Array = stored_vectors[[rows.get(text, 0) for text in texts]]
        if missing_indices := [index for index, text in enumerate(texts) if text not in rows]:
            vectors[missing_indices] = encode([texts[index] for index in missing_indices])
        return vectors

    return encode_missing


def reuse_word_vectors(directory: Path, encode: Encode) -> Encode:
    """Apply `reuse_vectors` to the word vectors of the index in `directory`, if it has any."""
    if not (directory / WORD_VECTORS_FILE).exists():
        return encode
    words = (directory / WORDS_FILE).read_text("utf-8", "replace").split("\n")
    return reuse_vectors(words, directory / WORD_VECTORS_FILE, encode)


def normalize_vectors(vectors: Array) -> Array:
    """Return int8 `vectors` as float32 rows of unit length."""
    normalized = vectors.astype(np.float32)
    normalized /= np.sqrt(np.einsum("ij,ij->i", normalized, normalized)).clip(min=1)[:, None]
    return normalized


def estimate_mean_cosine(vectors: Array) -> float:
    """Return the mean cosine of two different rows, estimated from at most 1,000 rows."""
    sample = normalize_vectors(vectors[:: len(vectors) // 1000 + 1]).astype(float)
    count, total = len(sample), sample.sum(0)
    mean = (total @ total - count) / (count * (count - 1)) if count > 1 else 0
    return round(min(float(mean), 0.99), 4)


def write_clusters(directory: Path) -> None:
    """Write an inverted file with one bit per dimension. HNSW builds 20 times slower at the same recall."""
    import faiss

    vectors = np.load(directory / VECTORS_FILE, mmap_mode="r")
    cluster_count = max(min(2 * isqrt(len(vectors)), len(vectors) // _SAMPLES_PER_CLUSTER), 1)
    rows = np.random.default_rng(0).permutation(len(vectors))[: cluster_count * _SAMPLES_PER_CLUSTER]
    sample = _pad_dimensions(normalize_vectors(vectors[np.sort(rows)]))
    width = sample.shape[1]
    # L2 distance: if the vectors lie in a narrow cone, an inner product is mostly quantization error.
    clusters = faiss.index_factory(width, f"IVF{cluster_count},PQ{width // 4}x4fs", faiss.METRIC_L2)
    clusters.cp.niter, clusters.pq.cp.niter = 6, 8
    with track_progress("clustering names", len(vectors)) as advance:
        clusters.train(sample)
        for start in range(0, len(vectors), _ADD_BATCH_SIZE):
            batch = vectors[start : start + _ADD_BATCH_SIZE]
            clusters.add(_pad_dimensions(normalize_vectors(batch)))
            advance(len(batch))
    with atomic_write(directory / CLUSTERS_FILE) as partial_path, translate_write_errors(directory):
        faiss.write_index(clusters, str(partial_path))


def _pad_dimensions(vectors: Array) -> Array:
    return np.pad(vectors, [(0, 0), (0, -vectors.shape[1] % 8)])

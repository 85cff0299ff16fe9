"""What items are like, as vectors: the item table's own, or made from its text and categories."""

from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PositiveInt
from scipy.sparse import csr_array, hstack

from recsys_pipeline.arrays import Floats
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.diversity import category_matrix
from recsys_pipeline.models.core.base import Config
from recsys_pipeline.splits.training import Training


class ContentConfig(Config):
    # auto: supplied vectors if there are any, and otherwise text and categories together.
    source: Literal["auto", "vector", "text", "categories"] = "auto"
    dimensions: PositiveInt = 64  # of the SVD over TF-IDF
    encoder: Annotated[str, Field(min_length=1)] | None = None  # a sentence-transformers model, in place of TF-IDF


def has_content(items: pa.Table) -> bool:
    return any(items[name].null_count < items.num_rows for name in ("title", "text", "categories", "vector"))


def content_vectors(train: Training, config: ContentConfig) -> Floats:
    """Items by dimensions, each of length 1, or 0 for an item about which nothing is known."""
    items, source = train.items, config.source
    supplied = items["vector"].is_valid().to_numpy()
    if source == "vector" or (source == "auto" and supplied.any() and not config.encoder):
        flat = pc.list_flatten(items["vector"]).to_numpy()
        vectors = np.zeros((items.num_rows, len(flat) // max(supplied.sum(), 1)), np.float32)
        vectors[supplied] = flat.reshape(supplied.sum(), vectors.shape[1])
    elif config.encoder:
        vectors = _encode(_texts(items, with_categories=source != "text"), config.encoder)
    else:
        vectors = _tfidf(items, config)
    if not vectors.any():
        what = "title, text, categories or vector" if source == "auto" else source
        raise UserError(f"no item has any {what}. Add [items], and name that column in items.columns.")
    return unit_rows(np.nan_to_num(vectors))


def unit_rows(vectors: Floats) -> Floats:
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)).astype(np.float32)


def _texts(items: pa.Table, with_categories: bool) -> list[str]:
    parts = [items["title"], items["text"], *([pc.binary_join(items["categories"], ", ")] if with_categories else [])]
    return [". ".join(filter(None, texts)) for texts in zip(*(part.to_pylist() for part in parts), strict=True)]


def _tfidf(items: pa.Table, config: ContentConfig) -> Floats:
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    counts = [] if config.source == "text" else [category_matrix(items["categories"])]
    # Chinese and Japanese put no spaces between words, so each of their characters is a token.
    words = CountVectorizer(token_pattern=r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", max_features=100_000)
    texts = _texts(items, with_categories=False)
    if config.source != "categories" and any(map(words.build_analyzer(), texts)):
        counts.append(words.fit_transform(texts))
    if not (parts := [TfidfTransformer().fit_transform(part) for part in counts if part.nnz]):
        return np.zeros((items.num_rows, 1), np.float32)
    matrix = csr_array(hstack(parts), dtype=np.float32)
    if matrix.shape[1] <= config.dimensions:
        return matrix.toarray()
    return matrix @ randomized_svd(matrix, config.dimensions, random_state=0)[2].T


def _encode(texts: list[str], name: str) -> Floats:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise UserError("`encoder` needs an extra. Install 'recsys-pipeline[text]'.") from None
    vectors = np.asarray(SentenceTransformer(name).encode(texts, show_progress_bar=False))
    return vectors * np.array([bool(text) for text in texts])[:, None]

"""A packed gallery against the exact indexes of faiss, usearch and NumKong, on two threads each."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import faiss
import numkong
import numpy as np
import usearch.index

import fastcross
from benchmarks.job import Contest, Job

K = 10
SAMPLE = 64  # usearch and NumKong are timed on this many queries


def random_rows(n, m, width):
    rows = np.random.default_rng(0).standard_normal((n + m, width), np.float32)
    return rows[:n], rows[n:]


def sentences(n, encoder):
    """Embeddings of the banking77 questions."""
    rows = np.load(Path(os.environ["FASTCROSS_DATA"], "banking77.npz"))[encoder]
    return np.split(np.random.default_rng(0).permutation(rows.astype(np.float32)), [n])


def flat_index(gallery):
    index = faiss.IndexFlatL2(gallery.shape[1])
    index.add(gallery)
    return index


def with_faiss(queries, gallery):
    return partial(flat_index(gallery).search, queries, K), 1


def with_usearch(queries, gallery):
    some, metric = queries[:SAMPLE], usearch.index.MetricKind.L2sq
    peer = partial(usearch.index.search, gallery, some, K, metric, exact=True, threads=2)
    return peer, len(queries) / len(some)


def with_numkong(queries, gallery):
    some, shards = queries[:SAMPLE], [numkong.dots_pack(x) for x in np.array_split(gallery, 2)]

    def peer():
        with ThreadPoolExecutor(2) as pool:
            distances = pool.map(partial(numkong.euclideans_packed, some), shards)
            return np.hstack([np.asarray(part) for part in distances]).argpartition(K)[:, :K]

    return peer, len(queries) / len(some)


def search(rows, peer):
    queries, gallery = rows()
    return Contest(
        partial(fastcross.SearchIndex(gallery).search, queries, K), *peer(queries, gallery)
    )


def filling(m, width, parts):
    rows = np.array_split(random_rows(0, m, width)[1], parts)

    def fill(index):
        for part in rows:
            index.add(part)

    return Contest(lambda: fill(fastcross.SearchIndex()), lambda: fill(faiss.IndexFlatL2(width)))


FAISS = "faiss's flat index"
BATCHES = {
    f"500 × {m:,} × {width:,}": partial(random_rows, 500, m, width)
    for m, width in [(100_000, 128), (50_000, 384), (50_000, 768), (30_000, 1536)]
} | {
    f"500 × 12,583 × 384, banking77 by {encoder}": partial(sentences, 500, encoder)
    for encoder in ("minilm", "e5")
    if os.environ.get("FASTCROSS_DATA")
}
JOBS = [
    Job("SearchIndex.search, one query", "1,000,000 × 384, k=10", FAISS,
        partial(search, partial(random_rows, 1, 10**6, 384), with_faiss), 6),
    *(
        Job("SearchIndex.search, batches", f"{case}, k=10", FAISS, partial(search, rows, with_faiss), 4)
        for case, rows in BATCHES.items()
    ),
    *(
        Job(f"SearchIndex.search, against {name}", f"{n} × {m:,} × 384, k=10", peer,
            partial(search, partial(random_rows, n, m, 384), make), in_mean=False)
        for name, peer, make in [
            ("usearch", "usearch's exact search", with_usearch),
            ("NumKong", "NumKong's packed distances, argpartition", with_numkong),
        ]
        for n, m in [(1, 200_000), (500, 50_000)]
    ),
    *(
        Job("SearchIndex.add", f"100,000 × 384 in {parts} part(s)", f"{FAISS}, which only copies",
            partial(filling, 100_000, 384, parts), 0.5, in_mean=False)
        for parts in (1, 100)
    ),
]  # fmt: skip

"""A GPU's scoring and training through SQL, beside PyTorch on the same GPU.

It needs ENN_DEVICE=cuda, a CUDA build, and psycopg.
"""

import time

import peers
import psycopg
import torch
from common import load, psql, show, spread, timed
from speed import training

ROWS = 100_000
FETCHED_AT_ONCE = 8192
BATCH_SIZES = [64, 256, 1024]
# Version 1 passes every row to the encoder, as the peer does.
OPINION = "enn_opinion(text, 'sentiment', 1)"


def agreement(reviews: str) -> None:
    labels = f"SELECT enn_label({OPINION}) FROM {reviews} ORDER BY id"
    pairs = list(zip(psql(labels), psql("SET enn.device = cpu", labels), strict=True))
    print(f"labels agree with the CPU on {sum(a == b for a, b in pairs) / len(pairs):.2%}\n")


def pytorch_seconds(encoder: peers.Encoder, batch: int) -> float:
    started = time.perf_counter()
    with psycopg.connect() as connection, connection.cursor("reviews") as cursor:
        cursor.execute("SELECT text FROM many_reviews")
        while rows := cursor.fetchmany(FETCHED_AT_ONCE):
            peers.rows_a_second(encoder, [text for (text,) in rows], batch, float("inf"))
    return time.perf_counter() - started


def scoring(reviews: str) -> None:
    # Numbered, so that no text repeats and none is remembered.
    psql(f"""CREATE TABLE IF NOT EXISTS many_reviews AS
        SELECT n || ' ' || text AS text FROM generate_series(1, 9) AS n, {reviews} LIMIT {ROWS}""")
    encoder = peers.pytorch(torch.float16)
    sample = [text for (text,) in psql(f"SELECT text FROM {reviews} LIMIT {FETCHED_AT_ONCE}")]
    # The first try also warms the GPU up, so each size has two.
    batch = max(BATCH_SIZES * 2, key=lambda size: peers.rows_a_second(encoder, sample, size, 1))
    start = "SET max_parallel_workers_per_gather = 0; SELECT enn_opinion('', 'sentiment', 1)"
    ours, theirs = [], []
    for _ in range(3):
        ours.append(timed(start, f"SELECT {OPINION} FROM many_reviews")[1])
        theirs.append(pytorch_seconds(encoder, batch))
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    header = ["pg_enn, seconds", f"PyTorch fp16, batch {batch}", "pg_enn is faster by"]
    show(header, [[spread(ours), spread(theirs), spread(ratios)]])


def cascade() -> None:
    start = "SET max_parallel_workers_per_gather = 0; SELECT enn_opinion('', 'sentiment')"
    query = "SELECT enn_opinion(text, 'sentiment') FROM many_reviews"
    show(["The cascade, seconds"], [[spread([timed(start, query)[1] for _ in range(3)])]])


if __name__ == "__main__":
    hotels = load("hotels/test")
    agreement(hotels)
    scoring(hotels)
    cascade()
    training(steps=300)

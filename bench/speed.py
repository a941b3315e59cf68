"""Scoring and training through psql, beside ONNX Runtime and PyTorch on the same texts.

Arguments: parts to run, out of scoring, batching and training; none for all.
"""

import sys
import time
from collections.abc import Callable, Sequence

import peers
import torch
from common import load, psql, show, spread, timed

ROUNDS = 9
# The peers' threads spin for a while after their work, and would slow whatever comes next.
SETTLING_SECONDS = 0.3
BATCH_SIZES = [1, 4, 16, 32]
# Version 1 is the encoder alone, which is what the peers run.
WARM_UP = "SELECT enn_deploy('sentiment', 1), vacuity(enn_opinion('warm up', 'sentiment', 1))"


def sample(name: str, rows: int) -> tuple[str, list[str]]:
    """A table of evenly spaced rows of a data set, and their texts."""
    source = load(name)
    table = f"{source}_sample"
    psql(
        "SET client_min_messages = warning",
        f"""CREATE TABLE IF NOT EXISTS {table} AS SELECT text FROM {source}
            WHERE id % ((SELECT count(*) FROM {source}) / {rows}) = 0 LIMIT {rows}""",
    )
    return table, [text for (text,) in psql(f"SELECT text FROM {table}")]


def compare(
    title: str,
    statements: Sequence[str],
    texts: Sequence[str],
    encoders: dict[str, peers.Encoder],
    batch_sizes: Sequence[int],
) -> None:
    """Rounds alternate between pg_enn and the peers, so that a noisy spell falls on both."""

    def best_batch(encoder: peers.Encoder) -> int:
        return max(batch_sizes, key=lambda size: peers.rows_a_second(encoder, texts, size, 0.5))

    batches = {name: best_batch(encoder) for name, encoder in encoders.items()}
    rates: dict[str, list[float]] = {name: [] for name in ["pg_enn", *encoders]}
    for _ in range(ROUNDS):
        time.sleep(SETTLING_SECONDS)
        rates["pg_enn"].append(len(texts) / sum(timed(WARM_UP, *statements)[1:]))
        for name, encoder in encoders.items():
            # The closest peer always scores every text.
            seconds = float("inf") if name == "ONNX Runtime int8" else 0.7
            time.sleep(SETTLING_SECONDS)
            rates[name].append(peers.rows_a_second(encoder, texts, batches[name], seconds))
    show(
        [title, "Batch", "Rows a second", "pg_enn is faster by"],
        [
            [
                name,
                batches.get(name, ""),
                spread(rate, 0),
                spread([a / b for a, b in zip(rates["pg_enn"], rate, strict=True)]),
            ]
            for name, rate in rates.items()
        ],
    )


def scoring() -> None:
    encoders = {
        "ONNX Runtime int8": peers.onnx("model_quantized.onnx"),
        "ONNX Runtime f32": peers.onnx("model.onnx"),
        "PyTorch f32": peers.pytorch(torch.float32),
        "PyTorch bf16": peers.pytorch(torch.bfloat16),
    }
    table, texts = sample("hotels/test", 128)
    query = f"SELECT sum(vacuity(enn_opinion(text))) FROM {table}"
    compare("hotels/test, sum(vacuity(...))", [query], texts, encoders, BATCH_SIZES)

    table, texts = sample("sst2/test", 600)
    query = f"SELECT prevalence_posterior(text) FROM {table}"
    compare("sst2/test, prevalence_posterior", [query], texts, encoders, BATCH_SIZES)

    texts = [text for text in texts if len(text) < 80]
    statements = [f"SELECT enn_opinion($text${text}$text$)" for text in texts]
    compare("one short text a statement", statements, texts, encoders, [1])


def batching() -> None:
    rows = []
    for title, name, count, query in [
        ("long texts", "hotels/test", 128, "SELECT enn_opinion(text) FROM {}"),
        ("short texts", "sst2/test", 600, "SELECT enn_opinion(text) FROM {}"),
        ("WHERE and LIMIT", "sst2/test", 600, "SELECT FROM {} WHERE vacuity(text) > 0 LIMIT 200"),
    ]:
        statement = query.format(sample(name, count)[0])
        pair = ["SET enn.batching = off", statement, "SET enn.batching = on", statement]
        times = timed(WARM_UP, *pair * 3)[2::2]
        rows.append([title, spread([a / b for a, b in zip(times[::2], times[1::2], strict=True)])])
    show(["Query", "Batching is faster by"], rows)


def step_seconds(tuning: str, steps: int) -> float:
    """Two trainings that differ only in length, so that loading and storing cancel out."""

    def train(epochs: float) -> str:
        return f"""CALL train_enn('timing', 'timing_rows', options => jsonb_build_object(
            'tuning', '{tuning}', 'epochs', {epochs}, 'max_tokens', 32, 'method', 'enn',
            'density', false, 'early_stopping', false, 'validation_share', 0.001,
            'deploy', 'never'))"""

    drop = "SELECT enn_drop_model('timing')"
    times = timed("SET client_min_messages = warning", train(2), drop, train(2 + steps), drop)
    return (times[3] - times[1]) / steps


def training(steps: int = 8) -> None:
    """Steps of 32 rows of 32 tokens, on the fit alone."""
    # Nine of these rows are held out, so an epoch is exactly one step.
    psql(f"""CREATE OR REPLACE VIEW timing_rows AS
             SELECT text, label FROM {load("hotels/train")} WHERE length(text) > 400 LIMIT 41""")
    rows = []
    for tuning in ["adapter", "full"]:
        peer_step = peers.training_step(tuning, 32, 32)
        peer_step()
        ours, theirs = [], []
        for _ in range(3):
            ours.append(1000 * step_seconds(tuning, steps))
            started = time.perf_counter()
            for _ in range(steps // 2):
                peer_step()
            peers.wait_for_device()
            theirs.append(1000 * (time.perf_counter() - started) / (steps // 2))
        ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
        rows.append([tuning, spread(ours, 1), spread(theirs, 1), spread(ratios)])
    show(["Tuning", "pg_enn, ms a step", "PyTorch", "pg_enn is faster by"], rows)


if __name__ == "__main__":
    parts: dict[str, Callable[[], None]] = {
        "scoring": scoring,
        "batching": batching,
        "training": training,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
    psql("SELECT enn_deploy('sentiment', 3)")

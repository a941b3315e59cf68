"""The host's part of scoring and training on a GPU, on one thread.

Run it on the stand-in with nothing computed, as tests/cuda_on_cpu/README.md shows.
"""

from common import load, psql, show, spread, timed

SETTINGS = ["SET enn.threads = 1", "SET max_parallel_workers_per_gather = 0", "SET jit = off"]
ROUNDS, ROWS = 5, 3200


def step_seconds() -> float:
    """Trainings that differ only in length, so that loading and storing cancel out."""

    def train(epochs: int) -> str:
        return f"""CALL train_enn('timing', 'host_rows', options => jsonb_build_object(
            'epochs', {epochs}, 'density', false, 'early_stopping', false, 'deploy', 'never'))"""

    *_, short, long = timed(
        *SETTINGS, "SET client_min_messages = error", train(1), train(1), train(6)
    )
    # A tenth of the rows are held out.
    return (long - short) / (5 * 0.9 * ROWS / 32)


if __name__ == "__main__":
    reviews = load("hotels/test")
    psql(
        f"CREATE TABLE host_rows AS SELECT text, label FROM {reviews} ORDER BY md5(text) LIMIT {ROWS}"
    )
    [[rows]] = psql(f"SELECT count(*) FROM {reviews}")
    query = f"SELECT count(enn_opinion(text, 'sentiment', 1)) FROM {reviews}"
    rates = [int(rows) / it for it in timed(*SETTINGS, *[query] * (1 + ROUNDS))[-ROUNDS:]]
    show(
        ["Reviews a second", "An adapter step, ms"],
        [[spread(rates, 0), f"{1000 * step_seconds():.1f}"]],
    )

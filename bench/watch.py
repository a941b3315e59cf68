"""What a watch costs its writers, how fast its worker scores, and what it reads when it is idle.

Arguments: parts to run, out of inserts, worker and idle; none for all.
"""

import re
import subprocess
import sys
import tempfile
import time

from common import load, psql, show, spread, timed

ROUNDS = 3
INSERT_SECONDS = 2
IDLE_ROWS = 10_000_000
# Each model, with as many rows as it scores in a few seconds.
MODELS = {"sentiment": 2_000, "sentiment_fast": 100_000}
QUIETLY = "SET client_min_messages = warning"
REVIEW = "The room was clean and quiet, but breakfast was cold and the staff were slow to help."
HAS_NO_WORKER = "SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pg_enn watcher'"
IS_RENEWED = "SELECT renewed_for IS NOT NULL FROM enn.watch_entry"


def wait_until(condition: str) -> None:
    while psql(condition) != [["t"]]:
        time.sleep(0.5)


def new_table() -> None:
    psql(
        QUIETLY,
        "CREATE EXTENSION IF NOT EXISTS pg_enn",
        "DROP TABLE IF EXISTS inbox",
        "CREATE TABLE inbox (id bigserial PRIMARY KEY, body text, op opinion)",
    )


def watch(model: str) -> None:
    psql(QUIETLY, f"CALL enn_watch('inbox', 'body', 'op', '{model}')")


def inserts_a_second(model: str | None) -> float:
    """One client commits each row. With a model, the worker scores on the same cores meanwhile."""
    new_table()
    if model:
        watch(model)
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(f"INSERT INTO inbox (body) VALUES ('{REVIEW} ' || random())")
        script.flush()
        command = ["pgbench", "-n", "-T", str(INSERT_SECONDS), "-f", script.name]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"tps = ([\d.]+)", report)[0])


def inserts() -> None:
    tables = [None, *MODELS]
    rounds = [[inserts_a_second(model) for model in tables] for _ in range(ROUNDS)]
    show(
        ["Watched with", "Inserts a second", "Of the plain table's"],
        [
            [
                model or "nothing",
                spread([rates[column] for rates in rounds], 0),
                spread([rates[column] / rates[0] for rates in rounds]),
            ]
            for column, model in enumerate(tables)
        ],
    )


def worker() -> None:
    """The worker's time runs from the call to its last batch, and so includes its start."""
    source, lines = load("hotels/test"), []
    for model, rows in MODELS.items():
        psql(
            QUIETLY,
            "DROP TABLE IF EXISTS texts",
            f"""CREATE TABLE texts AS SELECT text || ' ' || copy AS body
                FROM generate_series(1, 100) AS copy, LATERAL (TABLE {source} OFFSET 0 * copy) AS t
                LIMIT {rows}""",
        )
        direct, watched = [], []
        for _ in range(ROUNDS):
            new_table()
            wait_until(HAS_NO_WORKER)
            seconds = timed(
                f"SELECT enn_opinion('warm up', '{model}')",
                f"INSERT INTO inbox (body, op) SELECT body, enn_opinion(body, '{model}') FROM texts",
            )
            direct.append(rows / seconds[1])
            new_table()
            [[start]] = psql("INSERT INTO inbox (body) TABLE texts", "SELECT clock_timestamp()")
            watch(model)
            # Asking for the count would take time from the worker.
            wait_until("SELECT last_scored_at < now() - interval '2 s' FROM enn.watch_entry")
            [[pending, elapsed]] = psql(
                f"SELECT pending, extract(epoch FROM last_scored_at - '{start}') FROM enn.watches"
            )
            assert pending == "0"
            watched.append(rows / float(elapsed))
        ratios = [ours / theirs for ours, theirs in zip(watched, direct, strict=True)]
        lines.append([model, spread(direct, 0), spread(watched, 0), spread(ratios)])
    show(["Model", "INSERT ... SELECT, rows a second", "The worker", "Ratio"], lines)


def idle() -> None:
    """Counts what one whole life of a worker reads, from the insert that wakes it to its exit."""
    new_table()
    psql(
        f"""INSERT INTO inbox (body, op) SELECT 'good', (SELECT enn_opinion('good', 'sentiment_fast'))
            FROM generate_series(1, {IDLE_ROWS})""",
        "VACUUM ANALYZE inbox",
    )
    watch("sentiment_fast")
    wait_until(IS_RENEWED)
    wait_until(HAS_NO_WORKER)
    psql("SELECT pg_stat_reset()", "INSERT INTO inbox (body) VALUES ('awful')")
    wait_until("SELECT last_scored_at IS NOT NULL FROM enn.watch_entry")
    wait_until(HAS_NO_WORKER)
    show(
        ["Pages of the table", "Scans of it", "Visits to its pages", "To its indexes' pages"],
        psql(
            """SELECT relpages, seq_scan, heap_blks_read + heap_blks_hit, idx_blks_read + idx_blks_hit
               FROM pg_stat_user_tables JOIN pg_statio_user_tables USING (relid)
               JOIN pg_class ON oid = relid WHERE relid = 'inbox'::regclass"""
        ),
    )
    new_table()


PARTS = {"inserts": inserts, "worker": worker, "idle": idle}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()

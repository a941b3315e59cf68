"""The speed of the built-in models through SQL, beside fastText; a million rows; and a German student.

Arguments: parts to run, out of readers, cascade, million and student; none for all.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable

import fasttext
from common import (
    arguments_of,
    exists,
    import_peer,
    kinds,
    load,
    psql,
    scored,
    show,
    some_rows,
    spread,
    timed,
    train,
    view,
)

ROUNDS = 5
SERIAL = ["SET max_parallel_workers_per_gather = 0", "SET jit = off"]


def seconds(model: str, table: str, threads: int) -> float:
    """The time to score a table in a connection that has the model open."""
    call = f"vacuity(enn_opinion(text, {arguments_of(model)}))"
    warm_up = f"SELECT {call} FROM (VALUES ('warm up')) AS v (text)"
    return timed(
        *SERIAL, f"SET enn.threads = {threads}", warm_up, f"SELECT sum({call}) FROM {table}"
    )[-1]


def readers() -> None:
    """fastText has 16 dimensions, which cost it no accuracy. It gets texts that are already in memory
    and normalised, and scores them in one call."""

    def normalised(text: str) -> str:
        return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))

    with tempfile.NamedTemporaryFile("w") as file:
        rows = psql(f"SELECT label, text FROM {load('hotels/train')}")
        file.writelines(f"__label__{label} {normalised(text)}\n" for label, text in rows)
        file.flush()
        peer = fasttext.train_supervised(file.name, dim=16, wordNgrams=2, thread=1, verbose=0)
    table = load("hotels/test")
    texts = [normalised(text) for (text,) in psql(f"SELECT text FROM {table}")]
    ours, earlier, theirs = [], [], []
    for _ in range(ROUNDS):
        ours.append(len(texts) / seconds("sentiment_fast", table, 1))
        earlier.append(len(texts) / seconds("sentiment_fast:1", table, 1))
        started = time.perf_counter()
        peer.predict(texts)
        theirs.append(len(texts) / (time.perf_counter() - started))
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    show(
        ["sentiment_fast, rows a second", "Its version 1", "fastText", "Faster by"],
        [[spread(ours, 0), spread(earlier, 0), spread(theirs, 0), spread(ratios)]],
    )


def cascade(part: str = "test") -> None:
    rows = []
    for name, table in (kinds(part) | {"hotels": load("hotels/test")}).items():
        sample = f"{table}_timed"
        psql(f"CREATE TABLE IF NOT EXISTS {sample} AS TABLE {some_rows(table, 400)}")
        old, new = (
            min(seconds(it, sample, 2) for _ in range(2)) for it in ("sentiment:1", "sentiment")
        )
        rows.append([name, f"{400 / old:.0f}", f"{400 / new:.0f}", f"{old / new:.1f}"])
    show(["Rows a second", "Version 1", "The default", "Faster by"], rows)


def million() -> None:
    if not exists("million"):
        # A review's copies lie far apart and in other groups, or its weights would stay in the CPU's cache.
        psql(
            f"""CREATE TABLE million AS
                SELECT group_id || ' ' || copy AS group_id, text || ' ' || (100000 * copy + id) AS text
                FROM generate_series(1, 85) AS copy, {load("hotels/test")} ORDER BY copy, id LIMIT 1000000""",
            "VACUUM ANALYZE million",
        )
    memory = (
        "SELECT substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\\s*(\\d+)')::int / 1024"
    )
    rows = []
    for plan, settings in {"default": ["RESET enn.threads"], "serial": SERIAL}.items():
        for size, table in {
            "100,000": "(TABLE million LIMIT 100000) AS part",
            "1,000,000": "million",
        }.items():
            query = f"SELECT count(e) FROM (SELECT prevalence_posterior(text) AS e FROM {table} GROUP BY group_id) AS q"
            [*_, [private]] = psql("SET enn.model = sentiment_fast", *settings, query, memory)
            plain = query.replace("prevalence_posterior(text)", "sum(hashtext(text))")
            times = timed("SET enn.model = sentiment_fast", *settings, query, plain, query, plain)
            ours, theirs = min(times[-4::2]), min(times[-3::2])
            rows.append([plan, size, f"{ours:.1f}", f"{ours / theirs:.1f}", private])
    show(["Plan", "Rows", "Seconds", "Times `hashtext`", "Private memory, MB"], rows)


def student() -> None:
    """Beside the student are the same n-grams on true labels and on half the rows."""
    import_peer()
    reviews = f"SELECT * FROM {load('languages/de')} ORDER BY md5(text), id"
    view("german_rows", f"{reviews} LIMIT 4000")
    view("german_half", f"{reviews} LIMIT 2000")
    psql(f"CREATE TABLE IF NOT EXISTS german_test AS {reviews} OFFSET 4000")
    train("student", "german_rows", "ngrams", teacher="peer")
    train("true_labels", "german_rows", "ngrams")
    train("half_the_true_labels", "german_half", "ngrams")
    rows = []
    for model in ("peer", "student", "true_labels", "half_the_true_labels"):
        [[accuracy]] = psql(
            f"SELECT 100 * avg((enn_label(op) = label)::int) FROM {scored(model, 'german_test')}"
        )
        rows.append(
            [model, f"{float(accuracy):.1f}", f"{1000 / seconds(model, 'german_test', 2):.0f}"]
        )
    show(["Model", "Accuracy", "Rows a second"], rows)


if __name__ == "__main__":
    parts: dict[str, Callable[[], None]] = {
        "readers": readers,
        "cascade": cascade,
        "million": million,
        "student": student,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()

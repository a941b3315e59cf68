"""What the benchmarks share: psql, the evaluation data, and tables of results."""

import csv
import gzip
import io
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

DATA = Path(os.environ.get("ENN_DATA", "../shared/data"))
THREADS = int(os.environ.get("ENN_THREADS", "2"))
# How many trainings a benchmark may run side by side, where it times none.
JOBS = int(os.environ.get("ENN_JOBS", "1"))
SEEDS = range(int(os.environ.get("ENN_SEEDS", "3")))
DEVICE = os.environ.get("ENN_DEVICE", "cpu")
PSQL = ["psql", "-X", "-q", "-t", "--csv", "-v", "ON_ERROR_STOP=1"]
SETTINGS = f"-c enn.threads={THREADS} -c enn.device={DEVICE}"
ENVIRONMENT = os.environ | {"PGOPTIONS": SETTINGS}
BUILT_IN = ["sentiment", "sentiment_fast"]
PEER = "nlptown/bert-base-multilingual-uncased-sentiment"


def psql(*commands: str, stdin: str | None = None) -> list[list[str]]:
    """Runs the commands in one connection, and returns all their rows."""
    arguments = [part for command in commands for part in ("-c", command)]
    done = subprocess.run(
        PSQL + arguments,
        input=stdin,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env=ENVIRONMENT,
    )
    return list(csv.reader(io.StringIO(done.stdout)))


def timed(*commands: str) -> list[float]:
    """The seconds that psql itself reports for each command, all in one connection."""
    lines = (",".join(row) for row in psql(r"\timing on", *commands))
    times = (re.match(r"Time: ([\d.]+) ms", line) for line in lines)
    return [float(found[1]) / 1000 for found in times if found]


def exists(table: str) -> bool:
    return psql(f"SELECT to_regclass('{table}') IS NOT NULL") == [["t"]]


def read(name: str) -> str:
    """The CSV file of a data set such as `sst2/train`."""
    with gzip.open(DATA / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return file.read()


def load(name: str) -> str:
    """Loads `sst2/train` as the table sst2_train, once, with an id in the file's order."""
    table = re.sub(r"^(?=\d)", "data_", name.replace("/", "_"))
    if not exists(table):
        content = read(name)
        names = content.splitlines()[0].split(",")
        columns = ", ".join(f"{n} {'int' if n == 'stars' else 'text'}" for n in names)
        psql(
            "SET client_min_messages = warning",
            "BEGIN",
            "CREATE EXTENSION IF NOT EXISTS pg_enn",
            f"CREATE TABLE {table} (id serial, {columns})",
            f"COPY {table} ({', '.join(names)}) FROM STDIN CSV HEADER",
            "COMMIT",
            stdin=content,
        )
    return table


def view(name: str, query: str) -> str:
    psql(f"CREATE OR REPLACE VIEW {name} AS {query}")
    return name


def some_rows(table: str, rows: int | None) -> str:
    """A view of as many rows, always the same ones; or without a number, the table."""
    query = f"SELECT * FROM {table} ORDER BY md5(text), id LIMIT {rows}"
    return view(f"{table}_{rows}", query) if rows else table


def with_share(table: str, rows: int, positive_share: float) -> str:
    """A view of as many rows, of which a given share is positive."""
    positives = round(rows * positive_share)
    query = " UNION ALL ".join(
        f"(SELECT * FROM {table} WHERE label = '{label}' ORDER BY md5(text) LIMIT {count})"
        for label, count in [("positive", positives), ("negative", rows - positives)]
    )
    return view(f"{table}_{positives}_of_{rows}", query)


def train(model: str, labeled: str, backbone: str | None = None, **options: object) -> None:
    """Trains with WikiText-2 as the outliers, unless the server has the model already."""
    outliers = load("wikitext2/sentences")
    if not psql(f"SELECT name FROM enn.models WHERE name = '{model}'"):
        started = time.monotonic()
        psql(
            "SET client_min_messages = warning",
            f"""CALL train_enn('{model}', '{labeled}', '{outliers}',
                backbone => nullif('{backbone or ""}', ''), options => '{json.dumps(options)}')""",
        )
        print(f"trained {model} in {time.monotonic() - started:.0f} s")


def kinds(part: str) -> dict[str, str]:
    """Loads each kind of business in `dev_reviews` or `test_reviews`, and gives its table."""
    names = sorted(file.name.split(".")[0] for file in (DATA / f"{part}_reviews").glob("*.csv.gz"))
    tables = {name: load(f"{part}_reviews/{name}") for name in names}
    # Short names leave room for the suffixes of copies, within PostgreSQL's 63 bytes.
    return {name: view(f"{part}_{name}", f"TABLE {table}") for name, table in tables.items()}


def import_peer() -> None:
    """Imports a public classifier of reviews as the model `peer`, with its five stars merged."""
    options = json.dumps({"labels": 3 * ["negative"] + 2 * ["positive"]})
    if not psql("SELECT model FROM enn.version_entry WHERE model = 'peer'"):
        psql(
            "SET client_min_messages = warning", f"SELECT enn_import('peer', '{PEER}', '{options}')"
        )


def install_multilingual() -> None:
    """Downloads the backbone, unless ENN_MULTILINGUAL names a folder that has it."""
    folder = os.environ.get("ENN_MULTILINGUAL", "")
    install = f"CALL enn_install('stars_multilingual', nullif('{folder}', ''))"
    psql("SET client_min_messages = warning", "CREATE EXTENSION IF NOT EXISTS pg_enn", install)


def arguments_of(model: str) -> str:
    """The last two arguments of enn_opinion, for NAME or NAME:VERSION."""
    name, _, version = model.partition(":")
    return f"'{name}', {version or 'NULL'}"


def scored(model: str, table: str) -> str:
    """A copy of `table` with the model's opinion of each row in the column op, made once."""
    arguments = arguments_of(model)
    [[fingerprint]] = psql(f"SELECT enn_opinion('', {arguments})::jsonb ->> 'fingerprint'")
    copy = f"{table}_by_{fingerprint[:8]}"
    if not exists(copy):
        started = time.monotonic()
        psql(f"CREATE TABLE {copy} AS SELECT *, enn_opinion(text, {arguments}) AS op FROM {table}")
        print(f"scored {table} with {model} in {time.monotonic() - started:.0f} s", file=sys.stderr)
    return copy


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and the range."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()

"""What the benchmarks share: psql, the evaluation data, and tables of results."""

import csv
import gzip
import io
import os
import re
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

DATA = Path(os.environ.get("ENN_DATA", "../shared/data"))
THREADS = 2
PSQL = ["psql", "-X", "-q", "-t", "--csv", "-v", "ON_ERROR_STOP=1"]
ENVIRONMENT = os.environ | {"PGOPTIONS": f"-c enn.threads={THREADS} -c enn.device=cpu"}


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


def train(model: str, labeled: str, options: str = "{}") -> None:
    """Trains with WikiText-2 as the outliers, unless the server has the model already."""
    outliers = load("wikitext2/sentences")
    if not psql(f"SELECT name FROM enn.models WHERE name = '{model}'"):
        started = time.monotonic()
        psql(f"CALL train_enn('{model}', '{labeled}', '{outliers}', options => '{options}')")
        print(f"trained {model} in {time.monotonic() - started:.0f} s")


def scored(model: str, table: str) -> str:
    """A copy of `table` with the model's opinion of each row in the column op, made once."""
    version = psql(
        f"SELECT left(fingerprint, 8) FROM enn.versions WHERE model = '{model}' AND deployed"
    )
    copy = f"{table}_by_{model}_{version[0][0]}"
    if not exists(copy):
        psql(f"""
            CREATE TABLE {copy} AS
            SELECT t.*, s.op FROM {table} AS t JOIN (
                SELECT unnest(array_agg(id)) AS id,
                       unnest(enn_opinions(array_agg(text), '{model}')) AS op
                FROM {table} GROUP BY id / 1000
            ) AS s USING (id)""")
    return copy


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()

"""What a connection costs, how that grows with the rows, and what int8 gives up."""

import re
import subprocess
from pathlib import Path

import numpy as np
from common import ENVIRONMENT, PSQL, load, psql, show, timed
from detection import detection

CONNECTIONS = 20


class Connection:
    """A psql that stays connected."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            PSQL, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT
        )
        self.send("SELECT pg_backend_pid()")
        self.pid = self.receive()

    def send(self, query: str) -> None:
        print(f"{query};", file=self.process.stdin, flush=True)

    def receive(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline()).strip()

    def private_megabytes(self) -> float:
        """All that the backend shares with no other process, PostgreSQL's own part included."""
        memory = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return sum(map(int, re.findall(r"Private_(?:Clean|Dirty): +(\d+)", memory))) / 1024


def connections(reviews: str) -> None:
    psql("SELECT vacuity('builds the cache')")
    first = [1000 * timed("SELECT enn_opinion('A fine hotel.')")[0] for _ in range(15)]
    print(f"first opinion of a connection: median {np.median(first):.0f} ms, most {max(first):.0f}")

    crowd = [Connection() for _ in range(CONNECTIONS)]
    for connection in crowd:
        connection.send(
            f"SELECT sum(vacuity(text)), prevalence_posterior(text) FROM {reviews} WHERE id <= 10"
        )
    for connection in crowd:
        connection.receive()
    most = max(connection.private_megabytes() for connection in crowd)
    print(f"private memory of each of {CONNECTIONS} connections: at most {most:.1f} MB\n")
    for connection in crowd:
        connection.process.communicate()


def growth(sentences: str) -> None:
    # A second process that maps the weights, so that they do not count as private.
    other, connection, rows = Connection(), Connection(), []
    other.send("SELECT vacuity('shares the cache')")
    other.receive()
    # Or the larger query alone would load PostgreSQL's JIT compiler, which takes 50 MB.
    connection.send("SET jit = off")
    for count in [400, 4000]:
        query = f"SELECT prevalence_posterior(text) FROM {sentences} WHERE id <= {count}"
        connection.send(f"SELECT vacuity('warm up'), clock_timestamp() AS started \\gset\n{query}")
        connection.receive()
        connection.send("SELECT round(extract(epoch FROM clock_timestamp() - :'started'), 2)")
        rows.append([count, connection.receive(), f"{connection.private_megabytes():.1f}"])
    show(["Rows", "Seconds", "Private MB"], rows)


def precisions(reviews: str, foreign: str) -> None:
    rows, labels = [], []
    for precision in ["int8", "f32"]:
        setting = f"SET enn.precision = {precision}"
        query = "SELECT enn_label(enn_opinion(text)), vacuity(text), {} FROM {} ORDER BY id"
        known = np.array(psql(setting, query.format("label", f"{reviews} WHERE id % 24 = 0")))
        strange = np.array(psql(setting, query.format("''", f"{foreign} WHERE id % 8 = 0")))
        auroc = detection(known[:, 1].astype(float), strange[:, 1].astype(float))[1]
        rows.append([precision, f"{100 * np.mean(known[:, 0] == known[:, 2]):.1f}", f"{auroc:.2f}"])
        labels.append(known[:, 0])
    show(["Precision", "Accuracy", "AUROC"], rows)
    print(f"labels agree on {100 * np.mean(labels[0] == labels[1]):.1f}% of {len(labels[0])} rows")


if __name__ == "__main__":
    hotels = load("hotels/test")
    # Version 1 passes every row to the encoder, which alone has a precision.
    psql("SELECT enn_deploy('sentiment', 1)")
    connections(hotels)
    growth(load("sst2/train"))
    precisions(hotels, load("ood/wmt16"))
    psql("SELECT enn_deploy('sentiment', 2)")

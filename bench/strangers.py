"""Foreign text that is hard to tell: of the same length, or a new kind of ticket.

Arguments: tasks to run, out of lengths and labels; none for both. Settings are chosen on the tasks
dev_lengths, dev_labels and dev_intents, which share no row or unseen label with those. With the
argument `default`, the softmax baselines are left out.
"""

import functools
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import peers
from common import JOBS, SEEDS, exists, load, psql, scored, show, train, view
from detection import OOD_SETS, detection, scores
from numpy.typing import NDArray
from tables import BASELINES

DEV_SETS = [
    f"dev_reviews/{kind}" for kind in ("airlines", "amazon_books", "employers", "play_store_apps")
]


@dataclass
class Task:
    labeled: str
    # Familiar rows, and the foreign ones that they are set against.
    pairs: list[tuple[str, str]]

    def model(self, method: str, seed: int) -> str:
        """Trains a model on the labeled rows, and gives its name."""
        name = f"{self.labeled}_{method}_{seed}"
        train(name, self.labeled, seed=seed, **{} if method == "default" else {"method": method})
        return name


def at_matched_lengths(familiar: str, foreign: str) -> tuple[str, str]:
    """Takes one sentence of each foreign text, and then as many rows of each length from both."""
    table = f"{foreign}_as_long_as_{familiar}"
    if not exists(table):
        psql(rf"""CREATE TABLE {table} AS
            WITH sentences AS (
                SELECT DISTINCT ON (id) true AS is_foreign, sentence AS text
                FROM {foreign}, regexp_split_to_table(text, '(?<=[.!?])(\s|<br />)+') AS sentence
                WHERE sentence ~ '\w' ORDER BY id, md5(sentence)),
            measured AS (
                SELECT *, length(regexp_replace(text, '\s', '', 'g')) / 5 AS bin
                FROM (TABLE sentences UNION ALL SELECT false, text FROM {familiar}) AS texts),
            ranked AS (
                SELECT *, row_number() OVER (PARTITION BY bin, is_foreign ORDER BY md5(text)) AS n
                FROM measured)
            SELECT is_foreign, text FROM ranked
            WHERE (bin, n) IN (SELECT bin, n FROM ranked GROUP BY 1, 2 HAVING count(*) = 2)""")
    return (
        view(f"{table}_own", f"SELECT text FROM {table} WHERE NOT is_foreign"),
        view(f"{table}_not", f"SELECT text FROM {table} WHERE is_foreign"),
    )


def lengths(part: str, foreign: list[str]) -> Task:
    pairs = [at_matched_lengths(load(f"sst2/{part}"), load(name)) for name in foreign]
    return Task(load("sst2/train"), pairs)


def quarters(table: str) -> str:
    """The rows, each with the number of the quarter of the labels that its own is in."""
    rank = "dense_rank() OVER (ORDER BY md5(label))"
    return f"(SELECT *, {rank} % 4 AS quarter FROM {table}) AS quarters"


def unseen_labels(name: str, labeled: str, tested: str, unseen: int) -> Task:
    """Both arguments are FROM clauses with the column `quarter`."""

    def rows(suffix: str, source: str, test: str) -> str:
        return view(f"{name}_{suffix}", f"SELECT id, text, label FROM {source} AND quarter {test}")

    pair = rows("seen", tested, f"<> {unseen}"), rows("unseen", tested, f"= {unseen}")
    return Task(rows("labeled", labeled, f"<> {unseen}"), [pair])


def task(name: str) -> Task:
    def of(data: str, condition: str = "true") -> str:
        return f"{quarters(load(data))} WHERE {condition}"

    match name:
        case "lengths":
            return lengths("test", OOD_SETS)
        case "dev_lengths":
            return lengths("dev", DEV_SETS)
        case "labels":
            return unseen_labels(name, of("banking77/train"), of("banking77/test"), 0)
        case "dev_labels":
            parts = (of("banking77/train", f"quarter > 0 AND id % 5 {x}") for x in ("> 0", "= 0"))
            return unseen_labels(name, next(parts), next(parts), 1)
        case "dev_intents":
            return unseen_labels(name, of("clinc150/train"), of("clinc150/dev"), 0)
    raise SystemExit(f"strangers: there is no task called {name}")


def texts(table: str) -> list[str]:
    return [text for (text,) in psql(f"SELECT text FROM {table}")]


def report(name: str, methods: list[str]) -> None:
    chosen = task(name)
    load("wikitext2/sentences")

    def trained(job: tuple[str, int]) -> list[float]:
        model = chosen.model(*job)
        return [detection(*(scores(scored(model, it)) for it in pair))[1] for pair in chosen.pairs]

    with ThreadPoolExecutor(JOBS) as pool:
        by_seed = list(pool.map(trained, [(method, seed) for method in methods for seed in SEEDS]))
    figures = dict(zip(methods, np.reshape(by_seed, (len(methods), len(SEEDS), -1)), strict=True))

    known = np.array(peers.mean_vectors(texts(chosen.labeled)))

    def distances(table: str) -> NDArray[np.float64]:
        return 1 - (np.array(peers.mean_vectors(texts(table))) @ known.T).max(1).astype(float)

    def characters(table: str) -> NDArray[np.float64]:
        return np.array([len("".join(text.split())) for text in texts(table)], dtype=float)

    for peer, score in [("nearest neighbour", distances), ("characters", characters)]:
        figures[peer] = np.array([[detection(*map(score, pair))[1] for pair in chosen.pairs]])
    rounded = functools.partial(np.round, decimals=1)
    show(
        [name, "AUROC", "By seed", "By set"],
        [
            [k, rounded(x.mean()), rounded(x.mean(1)), rounded(x.mean(0))]
            for k, x in figures.items()
        ],
    )


if __name__ == "__main__":
    baselines = [] if "default" in sys.argv else BASELINES
    for argument in [word for word in sys.argv[1:] if word != "default"] or ["lengths", "labels"]:
        report(argument, ["default", *baselines])

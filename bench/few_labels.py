"""Small tables beside the frozen encoder and scikit-learn; rounds of enn_suggest; sets of labels.

Arguments: parts to run, out of tasks, suggest, sets, accept and mislabeled; none for those five. The parts
settings and sizes show how the penalty and the size of a small table were chosen, on other data than the
rest, and stars compares the ordinal loss with the plain one.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from common import load, psql, scored, show, some_rows, timed, train, view
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score

SEEDS = 5
QUIET = "SET client_min_messages = error"
# The peer's inverse penalty. It gives the peer its best mean on the tasks of `settings`.
PEER_C = 100
REASONS = {
    "Customer Service Issue": "bad customer service",
    "Late Flight": "my flight is late",
    "Cancelled Flight": "my flight was cancelled",
    "Lost Luggage": "my luggage is lost",
    "Flight Booking Problems": "problem booking a flight",
}

Rows: TypeAlias = Sequence[Sequence[str]]
VECTORS: dict[str, NDArray[np.float32]] = {}


def embed(rows: Rows) -> NDArray[np.float32]:
    import peers  # Here, so that its time counts in the job that is timed from end to end.

    new = sorted({text for text, _ in rows} - VECTORS.keys(), key=len)
    if new:
        VECTORS.update(zip(new, peers.mean_vectors(new), strict=True))
    return np.array([VECTORS[text] for text, _ in rows])


def rows_of(table: str) -> Rows:
    return psql(f"SELECT text, label FROM {table}")


def figures(test: Rows, predicted: Sequence[str]) -> list[float]:
    truth = [label for _, label in test]
    return [
        100 * accuracy_score(truth, predicted),
        100 * f1_score(truth, predicted, average="macro"),
    ]


def peer(
    labeled: str, test: str, c: float = PEER_C, class_weight: str | None = None
) -> list[float]:
    rows, tested = rows_of(labeled), rows_of(test)
    model = LogisticRegression(C=c, class_weight=class_weight, max_iter=1000)
    return figures(
        tested, model.fit(embed(rows), [label for _, label in rows]).predict(embed(tested))
    )


def fit(labeled: str, options: str = "") -> float:
    """Trains the model `few`, and gives the seconds that it took."""
    options = '{"deploy": "always", "keep_versions": 1' + options + "}"
    return timed(QUIET, f"CALL train_enn('few', '{labeled}', options => '{options}')")[1]


def ours(test: str) -> list[float]:
    rows = psql(f"SELECT text, label, enn_label(enn_opinion(text, 'few')) FROM {test}")
    return figures([row[:2] for row in rows], [row[2] for row in rows])


def random_rows(table: str, rows: int, seed: int) -> str:
    return view(
        "few_rows", f"SELECT text, label FROM {table} ORDER BY md5(text || {seed}) LIMIT {rows}"
    )


def rows_per_label(table: str, rows: int, seed: int) -> str:
    ranked = f"SELECT *, row_number() OVER (PARTITION BY label ORDER BY md5(text || {seed})) AS n FROM {table}"
    return view("few_rows", f"SELECT text, label FROM ({ranked}) AS ranked WHERE n <= {rows}")


def peer_job(labeled: str) -> float:
    """The seconds of a Python job that starts, reads the table, encodes it and fits."""
    started = time.perf_counter()
    subprocess.run([sys.executable, __file__, "job", labeled], check=True, capture_output=True)
    return time.perf_counter() - started


def tasks() -> None:
    reasons = ", ".join(f"'{reason}'" for reason in REASONS)
    tweets = f"SELECT text, reason AS label FROM {load('airline_tweets/all')} WHERE reason IN ({reasons}) ORDER BY md5(text)"
    test, pool = (
        view("tweets_test", f"{tweets} LIMIT 1000"),
        view("tweets_pool", f"{tweets} OFFSET 1000"),
    )
    values = ", ".join(f"('{text}', '{label}')" for label, text in REASONS.items())
    described = view("described", f"SELECT * FROM (VALUES {values}) AS v (text, label)")
    banking = load("banking77/train")
    cases: dict[str, tuple[Callable[[int], str], str, int]] = {
        "One description each": (lambda _: described, test, 1),
        "30 rows": (lambda seed: random_rows(pool, 30, seed), test, SEEDS),
        "100 rows": (lambda seed: random_rows(pool, 100, seed), test, SEEDS),
        "30 rows of each label": (lambda seed: rows_per_label(pool, 30, seed), test, SEEDS),
        "`banking77`, 20 rows a label": (
            lambda seed: rows_per_label(banking, 20, seed),
            load("banking77/test"),
            SEEDS,
        ),
    }
    table = []
    for name, (labeled, tested, seeds) in cases.items():
        found = [
            [fit(labeled(seed)), *ours(tested), *peer(labeled(seed), tested)]
            for seed in range(seeds)
        ]
        seconds, *means = np.mean(found, 0)
        pairs = [f"{a:.1f} / {b:.1f}" for a, b in (means[:2], means[2:])]
        table.append([name, *pairs, f"{seconds:.1f}", f"{peer_job(labeled(0)):.1f}"])
    show(["Accuracy / macro-F1", "pg_enn", "scikit-learn", "Seconds", "The peer's"], table)


def suggest(name: str = "banking77", seeds: int = 2) -> None:
    """Starts from 150 random rows, and labels 50 suggested ones in each round."""
    pool, test, found = load(f"{name}/train"), load(f"{name}/test"), []
    for seed in range(seeds):
        fit(random_rows(pool, 1000, seed))
        accuracies = [ours(test)[0]]
        psql(
            QUIET,
            "DROP TABLE IF EXISTS chosen",
            f"CREATE TABLE chosen AS TABLE {random_rows(pool, 150, seed)}",
        )
        for rows in range(150, 651, 50):
            fit("chosen")
            if rows >= 550:
                accuracies.append(ours(test)[0])
            if rows < 650:
                psql(f"""INSERT INTO chosen SELECT p.text, label FROM {pool} AS p
                    JOIN enn_suggest('few', '{pool}', 50, key_column => 'id', labeled => 'chosen') ON key = id::text""")
        found.append(accuracies)
    show(
        ["1,000 random rows", "550 suggested", "600", "650"],
        [[f"{x:.1f}" for x in np.mean(found, 0)]],
    )


def sets() -> None:
    rows = []
    for name, size in [("banking77", None), ("trec50", None), ("hotels", 2000)]:
        train(name, some_rows(load(f"{name}/train"), size))
        rows += psql(f"""
            SELECT '{name}', round(100 * avg((label = ANY (labels))::int), 1), round(avg(cardinality(labels)), 2),
                   round(100 * avg((cardinality(labels) = 1)::int), 1),
                   round(100 * avg((labels[1] = label)::int) FILTER (WHERE cardinality(labels) = 1), 1)
            FROM {scored(name, load(f"{name}/test"))}, enn_label_set(op) AS labels""")
    show(["Task", "Holds the true label", "Mean size", "Has one label", "Accuracy of those"], rows)


def routing_tasks() -> dict[str, tuple[str, str]]:
    """Rows to train on, and other labeled rows."""
    tweets = f"SELECT id, text, label FROM {load('airline_tweets/all')} ORDER BY md5(text), id"
    return {
        "banking77": (load("banking77/train"), load("banking77/test")),
        "airline_tweets": (
            view("tweets_train", f"{tweets} LIMIT 4000"),
            view("tweets_other", f"{tweets} OFFSET 4000 LIMIT 4000"),
        ),
    }


def accept(draws: int = 200, held_out: int = 1000) -> None:
    """The other rows are the population, and each draw from them stands for the held-out rows."""
    bounds, rows = (0.01, 0.02, 0.05), []
    for name, (labeled, other) in routing_tasks().items():
        train(name, labeled)
        population = scored(name, other)
        [[size]] = psql(f"SELECT count(*) FROM {population}")
        psql(
            QUIET,
            "DROP TABLE IF EXISTS numbered, drawn",
            f"CREATE TABLE numbered AS SELECT row_number() OVER (ORDER BY id), op, label FROM {population}",
            "CREATE TABLE drawn (op opinion, label text)",
        )
        found = []
        for seed in range(draws):
            places = np.random.default_rng(seed).integers(1, int(size) + 1, held_out).tolist()
            found.append(
                psql(
                    QUIET,
                    "TRUNCATE drawn",
                    f"INSERT INTO drawn SELECT op, label FROM unnest(ARRAY{places}) AS row_number JOIN numbered USING (row_number)",
                    f"CALL enn_calibrate('drawn', 'drawn', NULL, 'op', from_model => '{name}')",
                    f"""SELECT avg(accepted::int), coalesce(avg((enn_label(op) <> label)::int) FILTER (WHERE accepted) > bound, false)::int
                        FROM unnest(ARRAY{list(bounds)}) AS bound, LATERAL (
                            SELECT *, enn_accept(enn_recalibrate(op, 'drawn'), bound) AS accepted FROM numbered OFFSET 0) AS rows
                        GROUP BY bound ORDER BY bound""",
                )
            )
        means = 100 * np.array(found, float).mean(0)
        rows.append([name, *(f"{kept:.0f} / {exceeded:.1f}" for kept, exceeded in means)])
    show(["Kept / draws over the bound", *map(str, bounds)], rows)


def mislabeled(planted: int = 40) -> None:
    """Gives some of 2,000 training rows the label of another row, and asks for as many suspects."""
    table = some_rows(load("banking77/train"), 2000)
    others = (
        f"SELECT label FROM {table} WHERE label <> t.label ORDER BY md5(id || ' ' || t.id) LIMIT 1"
    )
    psql(f"""CREATE TABLE IF NOT EXISTS planted AS
        SELECT id, text, is_planted, CASE WHEN is_planted THEN ({others}) ELSE label END AS label
        FROM (SELECT *, row_number() OVER (ORDER BY md5(id::text)) <= {planted} AS is_planted FROM {table}) AS t""")
    rows = []
    for model, backbone in {"planted_encoder": None, "planted_ngrams": "ngrams"}.items():
        train(model, "planted", backbone)
        [[ours], [plain]] = psql(
            f"""SELECT sum(is_planted::int) FROM enn_mislabeled('{model}', 'planted', {planted}, key_column => 'id')
                JOIN planted ON key = id::text""",
            f"""SELECT sum(is_planted::int) FROM (SELECT is_planted FROM planted
                ORDER BY enn_probability(enn_opinion(text, '{model}'), label) LIMIT {planted}) AS worst""",
        )
        rows.append([model, ours, plain])
    show([f"Found of {planted}", "enn_mislabeled", "By the model's own probability"], rows)


def stars() -> None:
    """Letters in place of the stars turn the ordinal loss off."""
    rows = []
    for kind in ("airlines", "amazon_devices", "employers"):
        reviews = f"FROM {load(f'dev_reviews/{kind}')} ORDER BY md5(text), id"
        for backbone, size in (("ngrams", "OFFSET 300"), (None, "OFFSET 300 LIMIT 100")):
            row = [f"{kind}, {backbone or 'frozen'}"]
            for label in ("chr(64 + stars)", "stars::text"):
                view("rated", f"SELECT left(text, 300) AS text, {label} AS label {reviews} {size}")
                psql(
                    QUIET,
                    f"""CALL train_enn('rated', 'rated', backbone => nullif('{backbone or ""}', ''),
                        options => '{{"deploy": "always", "keep_versions": 1}}')""",
                )
                [[error, accuracy]] = psql(f"""
                    SELECT round(avg(abs(ascii(guess) - ascii(label))), 2), round(100 * avg((guess = label)::int), 1)
                    FROM (SELECT {label} AS label, enn_label(enn_opinion(left(text, 300), 'rated')) AS guess
                          {reviews} LIMIT 300) AS judged""")
                row.append(f"{error} / {accuracy}")
            rows.append(row)
    show(["Stars off / accuracy", "Plain", "Ordinal"], rows)


def development_tasks() -> dict[str, tuple[str, str]]:
    """A pool to draw from, and other rows to judge on."""
    questions = f"SELECT text, split_part(label, ':', 1) AS label FROM {load('trec50/train')} ORDER BY md5(text)"
    return {
        "clinc150": (load("clinc150/train"), some_rows(load("clinc150/dev"), 1000)),
        "sst2": (load("sst2/train"), load("sst2/dev")),
        "trec6": (
            view("trec_pool", f"{questions} OFFSET 800"),
            view("trec_dev", f"{questions} LIMIT 800"),
        ),
    }


def settings() -> None:
    choices = [(c, weight) for weight in (None, "balanced") for c in (3, 10, 30, 100)]
    rows = []
    for name, (pool, test) in development_tasks().items():
        for size in (600, 1500) if name == "clinc150" else (30, 100):
            found = [
                [peer(random_rows(pool, size, seed), test, *it)[1] for it in choices]
                for seed in range(3)
            ]
            rows.append([f"{name}, {size} rows", *np.mean(found, 0).round(1)])
    show(["Macro-F1", *(f"C = {c}, {weight or 'plain'}" for c, weight in choices)], rows)


def sizes() -> None:
    """Both sides train on as many rows of each label. Figures are means of three draws."""
    tasks = development_tasks()
    some = "WHERE abs(hashtext(label)) % 8 = 0"
    intents = (f"SELECT * FROM {load(f'clinc150/{part}')} {some}" for part in ("train", "dev"))
    tasks["clinc150"] = (view("intents_pool", next(intents)), view("intents_dev", next(intents)))
    posts = f"SELECT text, label FROM {load('20news/train')} WHERE label ~ 'comp|sci' ORDER BY md5(text), id"
    tasks["20news"] = (
        view("posts_pool", f"{posts} OFFSET 500"),
        view("posts_dev", f"{posts} LIMIT 500"),
    )

    def macro_f1(name: str, size: int, tuning: str, seed: int) -> float:
        pool, test = tasks[name]
        fit(rows_per_label(pool, size, seed), f', "tuning": "{tuning}"')
        return ours(test)[1]

    rows = []
    for name, each in {
        "clinc150": (5, 10, 25),
        "trec6": (5, 10, 25),
        "sst2": (15, 30, 60, 125),
        "20news": (10, 25, 50, 100),
    }.items():
        for size in each:
            means = (
                np.mean([macro_f1(name, size, tuning, seed) for seed in range(3)])
                for tuning in ("frozen", "adapter")
            )
            rows.append([f"{name}, {size} rows a label", *(f"{it:.1f}" for it in means)])
            print(rows[-1], file=sys.stderr)
    show(["Macro-F1", "Frozen", "Tuned"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["job"]:
        job_rows = rows_of(sys.argv[2])
        LogisticRegression(C=PEER_C, max_iter=1000).fit(
            embed(job_rows), [row[1] for row in job_rows]
        )
        sys.exit()
    parts: dict[str, Callable[[], None]] = {
        "tasks": tasks,
        "suggest": suggest,
        "sets": sets,
        "accept": accept,
        "mislabeled": mislabeled,
        "stars": stars,
        "settings": settings,
        "sizes": sizes,
    }
    for part in sys.argv[1:] or ["tasks", "suggest", "sets", "accept", "mislabeled"]:
        parts[part]()

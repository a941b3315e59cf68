"""Themes, from their names alone and from 100 labeled rows.

Arguments: `dev` or `test`, then any of the parts below. Settings are chosen on `dev` alone.
"""

import os
import sys
import time

import numpy as np
from common import exists, install_multilingual, load, psql, show, some_rows, timed, view
from sklearn.cluster import KMeans
from sklearn.metrics import (
    adjusted_mutual_info_score,
    balanced_accuracy_score,
    f1_score,
    roc_auc_score,
)
from transformers import PreTrainedTokenizerFast, pipeline

DOMAINS = {
    "dev": ["banks", "books", "courses", "food_products", "hotels", "neighbourhoods"],
    "test": ["laptops", "restaurants_semeval", "shops", "clothing"],
}
ROWS, MIN_MENTIONS, LABELED_ROWS, LEVEL, AUDITS = 500, 15, 100, 0.9, 10
HOTEL_THEMES = "'{room, service, location, cleanliness, price, food, noise, facilities}'"


def domain(part: str, name: str) -> str:
    """A table of the domain's first rows, labeled with the themes that they mention often enough."""
    table, rows = f"{part}_{name}_labeled", some_rows(load(f"{part}_themes/{name}"), ROWS)
    if not exists(table):
        psql(f"""
            CREATE TABLE {table} AS
            WITH common AS (SELECT key FROM {rows}, jsonb_each(themes::jsonb) GROUP BY key
                            HAVING count(*) >= {MIN_MENTIONS})
            SELECT row_number() OVER (ORDER BY md5(id || text)) AS n, text, ARRAY(TABLE common) AS names,
                   (SELECT coalesce(jsonb_object_agg(key, value), '{{}}')
                    FROM jsonb_each(themes::jsonb) JOIN common USING (key)) AS label
            FROM {rows}""")
    return table


def said(model: str, table: str) -> str:
    """A table of each row's opinion of each theme, and its true label."""
    [[fingerprint]] = psql(
        f"SELECT op::jsonb ->> 'fingerprint' FROM enn_themes('', '{{a}}', '{model}')"
    )
    copy = f"{table}_{fingerprint[:8]}"
    if not exists(copy):
        psql(f"""CREATE TABLE {copy} AS
                 SELECT n, theme, op, replace(coalesce(label ->> theme, 'absent'), 'mixed', 'negative') AS truth
                 FROM {table}, enn_themes(text, names, '{model}')""")
    return copy


def figures(opinions: str, after: int = 0) -> list[float]:
    """The AUC and F1 of mentions, the balanced accuracy of praise against blame, and the share flagged."""
    rows = np.array(
        psql(f"""SELECT theme, truth, 1 - enn_probability(op, 'absent'), (enn_label(op) <> 'absent')::int,
                        (enn_probability(op, 'positive') > enn_probability(op, 'negative'))::int,
                        enn_is_ood(op)::int FROM {opinions} WHERE n > {after} AND enn_label(op) IS NOT NULL""")
    )
    mentions, tones = [], []
    for theme in np.unique(rows[:, 0]):
        own = rows[rows[:, 0] == theme]
        truth, (probability, is_found, praises, _) = own[:, 1], own[:, 2:].astype(float).T
        is_named, has_tone = truth != "absent", np.isin(truth, ["negative", "positive"])
        mentions.append([roc_auc_score(is_named, probability), f1_score(is_named, is_found)])
        if len(set(truth[has_tone])) == 2:
            tones.append(balanced_accuracy_score(truth[has_tone] == "positive", praises[has_tone]))
    return [*np.mean(mentions, axis=0), np.mean(tones), rows[:, 5].astype(float).mean()]


def show_means(header: list[str], names: list[str], columns: list[list[list[float]]]) -> None:
    cells = (
        [" / ".join(f"{x:.3f}" for x in row) for row in (*it, np.mean(it, 0))] for it in columns
    )
    show(header, zip([*names, "mean"], *cells, strict=True))


def names(part: str) -> None:
    tables, models = [domain(part, it) for it in DOMAINS[part]], ["themes", "themes_fast"]
    columns = [[figures(said(model, it)) for it in tables] for model in models]
    started = time.monotonic()
    for table in tables:
        labeled = view(f"{table}_first", f"SELECT * FROM {table} WHERE n <= {LABELED_ROWS}")
        options = """options => '{"deploy": "always"}'"""
        psql(
            "SET client_min_messages = error", f"CALL train_enn('{table}', '{labeled}', {options})"
        )
    print(f"A training took {(time.monotonic() - started) / len(tables):.1f} s")
    trained = [figures(said(table, table), LABELED_ROWS) for table in tables]
    print("AUC / F1 / praise against blame / flagged\n")
    show_means(["Domain", *models, f"With {LABELED_ROWS} rows"], DOMAINS[part], [*columns, trained])


def shares(part: str) -> None:
    """The share of all the rows that blames a theme, untouched and after audits of random rows."""

    def of(opinions: str, sketch: str, audits: int) -> list[float]:
        [row] = psql(
            "SET client_min_messages = error",
            f"""SELECT avg(abs(estimate - share)), avg((share BETWEEN lower AND upper)::int), avg(upper - lower)
                FROM (SELECT avg((truth = 'negative')::int) AS share, prevalence_agg(op) AS sketch,
                             enn_audit(op, CASE WHEN place <= {LABELED_ROWS} THEN truth END) AS audit
                      FROM (SELECT *, rank() OVER (PARTITION BY draw, theme ORDER BY md5(draw || ' ' || n)) AS place
                            FROM {opinions}, generate_series(1, {audits}) AS draw) AS drawn
                      GROUP BY draw, theme) AS themes, enn_prevalence({sketch}, 'negative', {LEVEL})""",
        )
        return list(map(float, row))

    ways = {"untouched": ("sketch", 1), "audited": ("enn_adjust(sketch, audit)", AUDITS)}
    cases = [(model, way) for model in ("themes", "themes_fast") for way in ways]
    columns = [
        [of(said(model, domain(part, it)), *ways[way]) for it in DOMAINS[part]]
        for model, way in cases
    ]
    print("Error / coverage / width\n")
    show_means(["Domain", *map(", ".join, cases)], DOMAINS[part], columns)


def languages(part: str) -> None:
    install_multilingual()
    sets = (
        [f"parallel_{it}" for it in ("en", "de", "es", "ja")]
        if part == "test"
        else ["transit_de", "hotels_id"]
    )
    show_means(
        ["Set", "themes_multilingual"],
        sets,
        [[figures(said("themes_multilingual", domain(part, it))) for it in sets]],
    )


def speed(_: str) -> None:
    hotels = load("hotels/test")
    psql(f"CREATE TABLE IF NOT EXISTS few AS TABLE {some_rows(hotels, 500)}")
    rows = []
    for model, peer, table in [
        ("themes_fast", "'sentiment_fast'", hotels),
        ("themes", "'sentiment', 1", "few"),
    ]:
        own = f"SELECT count(op) FROM {table}, enn_themes(text, {HOTEL_THEMES}, '{model}')"
        other = f"SELECT count(enn_opinion(text, {peer})) FROM {table}"
        serial = ["SET max_parallel_workers_per_gather = 0", "SET jit = off"]
        seconds = np.reshape(timed(*serial, *[own, other] * 4)[4:], (3, 2))
        [[count]] = psql(f"SELECT count(*) FROM {table}")
        rows.append(
            [
                model,
                f"{int(count) / np.median(seconds[:, 0]):.0f}",
                peer,
                f"{np.median(seconds[:, 0] / seconds[:, 1]):.1f}",
            ]
        )
    show(["Eight themes", "Rows a second", "Beside", "Times its cost"], rows)

    psql(
        f"CREATE TABLE IF NOT EXISTS numbered_million AS SELECT n, text || ' ' || n AS text FROM {hotels}, generate_series(1, 84) AS n"
    )
    memory = "substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\\s*(\\d+)')::int / 1024"
    places = f"SELECT row_number() OVER () AS place FROM numbered_million, enn_themes(text, {HOTEL_THEMES}, 'themes_fast')"
    [early], [late] = psql(
        *serial, f"SELECT {memory} FROM ({places}) AS t WHERE place IN (800000, 7900000)"
    )
    print(f"Private memory: {early} MB at 100,000 rows, and {late} MB at a million")
    print(
        f"enn_topics on a million rows: {timed('SELECT count(*) FROM enn_topics($$numbered_million$$)')[0]:.0f} s\n"
    )


def topics(part: str) -> None:
    """Each row goes to a topic by enn_classify, which is given the topics' keywords and examples."""
    table, found = load(f"banking77/{'train' if part == 'dev' else part}"), []
    folder = os.environ["ENN_BACKBONE"]
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json")
    tokenizer.backend_tokenizer.no_padding()
    encoder = pipeline("feature-extraction", folder, tokenizer=tokenizer)
    for draw in range(5):
        labels = f"SELECT label FROM {table} GROUP BY label ORDER BY md5(label || {draw}) LIMIT 10"
        rows = view("ten_labels", f"SELECT text, label FROM {table} WHERE label IN ({labels})")
        described = "topic || ': ' || array_to_string(keywords || examples, ', ')"
        texts, truth, own = zip(
            *psql(f"""SELECT text, label, enn_label(enn_classify(text, ARRAY(
                          SELECT left({described}, 900) FROM enn_topics('{rows}', n => 10)))) FROM {rows}"""),
            strict=True,
        )
        vectors = np.array([np.mean(it[0], axis=0) for it in encoder(list(texts))])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        peer = KMeans(10, n_init=10, random_state=0).fit_predict(vectors)
        found.append([adjusted_mutual_info_score(truth, it) for it in (own, peer)])
    show_means(["Ten labels", "enn_topics / k-means"], list("12345"), [found])


PARTS = {it.__name__: it for it in (names, shares, languages, speed, topics)}

if __name__ == "__main__":
    for name in sys.argv[2:] or PARTS:
        PARTS[name](sys.argv[1] if sys.argv[1:] else "test")

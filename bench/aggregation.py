"""Ten million stored opinions in 100,000 groups, beside avg(float8), with default settings."""

import json
from collections.abc import Iterator
from typing import Any

from common import exists, psql, show, timed

REPEATS = 3
PLANS = {"serial": "SET max_parallel_workers_per_gather = 0", "parallel": "RESET ALL"}
AGGREGATES = ["avg(p)", "prevalence_posterior(op)", "prevalence_agg(op)"]

# Simulated strengths under the built-in model's name, with the groups' rows interleaved at random.
TABLE = """
    CREATE TABLE aggregation AS
    WITH logits AS MATERIALIZED (
        SELECT 2.5 * sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())
               + CASE WHEN random() < 0.7 THEN 3 ELSE -3 END AS z
        FROM generate_series(1, 10000)),
    pool AS MATERIALIZED (
        SELECT p, ((SELECT enn_opinion('')::jsonb) || jsonb_build_object(
            'alpha', ARRAY[201 - 200 * p, 1 + 200 * p], 'ood', false,
            'label', CASE WHEN p > 0.5 THEN 'positive' ELSE 'negative' END))::text::opinion AS op
        FROM logits, LATERAL (SELECT 1 / (1 + exp(-z)) AS p) AS sigmoid)
    SELECT floor(random() * 100000)::int AS g, p, op FROM pool, generate_series(1, 1000)"""


def hash_memory(node: dict[str, Any]) -> Iterator[int]:
    """The peak kB of each hash table in a plan."""
    for process in (node, *node.get("Workers", [])):
        yield process.get("Peak Memory Usage", 0)
    for child in node.get("Plans", []):
        yield from hash_memory(child)


def measure(setting: str, aggregate: str) -> tuple[float, int]:
    """The best time in seconds, and the kB of the largest hash table."""
    query = (
        f"SELECT count(result) FROM (SELECT {aggregate} AS result FROM aggregation GROUP BY g) q"
    )
    [[plan]] = psql(setting, f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query}")
    seconds = min(timed(setting, *[query] * REPEATS)[1:])
    return seconds, max(hash_memory(json.loads(plan)[0]["Plan"]))


def main() -> None:
    if not exists("aggregation"):
        psql("CREATE EXTENSION IF NOT EXISTS pg_enn", "SELECT setseed(0.5)", TABLE)
        psql("VACUUM ANALYZE aggregation", "CHECKPOINT")
    [[limit]] = psql(
        "SELECT setting::int * current_setting('hash_mem_multiplier')::float8 / 1024"
        " FROM pg_settings WHERE name = 'work_mem'"
    )
    print(f"work_mem allows a hash table {limit} MB\n")
    rows = []
    for plan, setting in PLANS.items():
        results = [measure(setting, aggregate) for aggregate in AGGREGATES]
        for aggregate, (seconds, memory) in zip(AGGREGATES, results, strict=True):
            ratio = seconds / results[0][0]
            rows.append(
                [plan, f"`{aggregate}`", f"{seconds:.1f}", f"{ratio:.1f}", f"{memory / 1024:.1f}"]
            )
    show(["Plan", "Aggregate", "Seconds", "Times `avg`", "Hash table, MB"], rows)


if __name__ == "__main__":
    main()

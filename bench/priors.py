"""Fits what a built-in model expects of a new site, writes it, and judges it.

Arguments: the names of models. Each gets its own prior, in its manifest. With none, it
fits the general prior, which serves the models of earlier releases. Build again to use them.

The sites are the kinds of business in `dev_reviews` and `hotels/calibrate`, or for a model of themes
each theme of each domain of `dev_themes`. A kind is reported from
a fit and a choice of settings that were made without it. src/prevalence/model has the model.
"""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from common import install_multilingual, kinds, load, psql, scored, show, view
from numpy.typing import NDArray
from scipy.special import softmax
from sites import LEVEL, MIN_ROWS, summarise

import themes

Array: TypeAlias = NDArray[np.float64]
Prior: TypeAlias = dict[str, Any]

GENERAL_FILE = Path("src/prevalence/model/prior.json")
GENERAL_MODELS = ["sentiment:2", "sentiment_fast:1"]
FOLDS, MOST_GROUPS = 4, 30
# An encoder of many languages reads about this many rows of a kind.
MULTILINGUAL_ROWS = 600
# These are as in src/prevalence.
MAX_LOG_ODDS, FAR_VACUITY, USUAL_ROWS, DEVIATION_PER_SCALE = 7.0, 0.95, 5.0, 1.2
BY_JUDGEMENT = {"rarity": 0.0, "mislabeling": 0.02, "shifted": 0.05}
# The extension itself tries these values, one setting at a time. Each list starts near its middle.
SETTINGS: dict[str, list[Any]] = {
    "sharpening": [2.0, 1.0, 1.4, 4.0, 8.0],
    "offset": [0.5, 0.25, 0.32, 0.4, 0.63, 0.8, 1.0, 1.25],
    "conflict_growth": [2.0, 0.0, 1.0, 3.0, 4.0],
}
# A model of themes is trained to find the rare complaint, so it blames too often.
BLAME_LEANS = [[1, it] for it in (-0.6, 0.0, -0.3, -0.9, -1.2)]
# Settings are chosen for the intervals that users get by default.
DEFAULT_LEVEL = 0.95


class Site(NamedTuple):
    table: str
    kind: str
    task: "Task"
    # The site's own estimate of c for each later class, and of b, e and d, with their variances.
    coefficients: Array
    variances: Array
    # The log likelihood of each of DRIFTS.
    drift: Array
    conflict: float
    # The shares of its rows that are kept, near the flag, and far past it.
    tiers: Array


DRIFTS = np.geomspace(0.03, 2, 60)


def regress(x: Array, y: Array) -> tuple[Array, Array]:
    """A softmax regression with a loose prior. `x` has features for each row and class."""
    beta, ridge = np.zeros(x.shape[2]), np.eye(x.shape[2]) / 4
    for _ in range(40):
        q = softmax(x @ beta, axis=1)
        centred = x - np.einsum("nk,nkp->np", q, x)[:, None]
        precision = np.tensordot(centred * q[..., None], centred, ([0, 1], [0, 1])) + ridge
        gradient = np.einsum("nk,nkp->p", y - q, x) - ridge @ beta
        beta += np.linalg.solve(precision, gradient).clip(-0.5, 0.5)
    return beta, np.diag(np.linalg.inv(precision))


class Task(NamedTuple):
    """SQL for a row's true class, for the truth about a group, and for its estimate from SKETCH."""

    of_row: str
    of_group: str
    estimate: str


SHARE = "estimate, lower, upper FROM groups, enn_prevalence(SKETCH, {}, LEVEL)"
# By the number of labels. Stars are scaled to run from 0 to 1.
TASKS = {
    2: Task("(label = 'positive')::int", "(label = 'positive')::int", SHARE.format("'positive'")),
    4: Task(
        "array_position('{absent, negative, neutral, positive}', truth) - 1",
        "(truth = 'negative')::int",
        SHARE.format("'negative'"),
    ),
    5: Task(
        "stars - 1",
        "(stars - 1) / 4.0",
        "(estimate - 1) / 4, (lower - 1) / 4, (upper - 1) / 4 FROM groups, enn_mean(SKETCH, LEVEL)",
    ),
}


def read(table: str, kind: str) -> Site:
    """`table` has each row's group, its opinion and its truth."""
    [[classes]] = psql(f"SELECT cardinality(enn_alpha(op)) FROM {table} LIMIT 1")
    task = TASKS[int(classes)]
    truth = task.of_row
    rows = psql(f"""
        SELECT dense_rank() OVER (ORDER BY group_id) - 1, {truth}, enn_is_ood(op)::int, vacuity(op),
               array_to_string(enn_alpha(op), ' ') FROM {table}""")
    group, label, flagged, vacuity = np.array([row[:4] for row in rows], dtype=float).T
    alpha = np.array([row[4].split() for row in rows], dtype=float)
    count, members = alpha.shape[1], np.eye(int(group.max()) + 1)[group.astype(int)]
    y, p, kept = np.eye(count)[label.astype(int)], alpha / alpha.sum(1, keepdims=True), 1 - flagged

    z = np.log(alpha - 1 + 1e-12)
    z = (z - z.max(1, keepdims=True)).clip(-MAX_LOG_ODDS - np.log(count - 1))
    offsets = kept[:, None] * (z - np.average(z, 0, kept))
    m = members @ (members.T @ offsets / (members.T @ kept + USUAL_ROWS)[:, None])
    own, flag = np.tile(np.eye(count)[:, 1:], (len(z), 1, 1)), flagged[:, None, None]
    x = np.concatenate([own, flag * own, z[..., None], flag * z[..., None], m[..., None]], axis=2)
    beta, variances = regress(x, y)

    # A group's residuals vary with its rows, and with its own error through their covariance.
    q = softmax(x @ beta, axis=1)
    each = q[:, :, None] * (np.eye(count) - q[:, None, :])
    covariance = np.tensordot(members, each, (0, 0))
    spread = np.maximum(np.einsum("gkk->gk", covariance), 0.25)
    spread = spread + DRIFTS[:, None, None] ** 2 / 2 * (covariance**2).sum(2)
    logs = -(np.log(spread) + (members.T @ (y - q)) ** 2 / spread).mean(2).sum(1) / 2
    drift = logs * min(1, 30 / members.shape[1]) * (members.shape[1] >= 5)

    far = flagged * (vacuity > FAR_VACUITY)
    conflict = np.average((p * (1 - p)).sum(1), weights=1 - far) / (1 - 1 / count)
    tiers = np.array([kept.mean(), (flagged - far).mean(), far.mean()])
    psql(f"""
        CREATE TABLE IF NOT EXISTS {table}_groups AS
        SELECT avg({task.of_group})::float8 AS truth, prevalence_agg(op)::text AS sketch
        FROM {table} GROUP BY group_id HAVING count(*) >= {MIN_ROWS} AND NOT bool_and(enn_is_ood(op))
        ORDER BY md5(group_id) LIMIT {MOST_GROUPS}""")
    return Site(
        table, kind, task, beta[count - 1 :], variances[count - 1 :], drift, conflict, tiers
    )


def pooled(estimates: Array, variances: Array) -> list[float]:
    """The mean of a coefficient and its deviation between sites, as posterior means of a
    random-effects model with flat priors."""
    deviations = np.linspace(0.05, 1.5, 60)
    weights = 1 / (variances + deviations[:, None] ** 2)
    means = (weights * estimates).sum(1) / weights.sum(1)
    logs = (np.log(weights) - weights * (estimates - means[:, None]) ** 2).sum(1)
    posterior = softmax((logs - np.log(weights.sum(1))) / 2)
    return [float(posterior @ means), float(posterior @ deviations)]


def judge(sites: list[Site], prior: Prior, level: float) -> list[Array]:
    """Gives each site's rows of (truth, estimate, lower, upper).

    A sketch carries its prior, so the extension can estimate with any other."""
    sketch = f"""regexp_replace(sketch, '"prior":("[a-z]+"|{{"own":[^}}]*}}}})',
                               '"prior":{json.dumps({"own": prior})}')::prevalence_sketch"""
    found = sites[0].task.estimate.replace("LEVEL", str(level)).replace("SKETCH", sketch)
    tables = (f"SELECT {i} AS site, * FROM {it.table}_groups" for i, it in enumerate(sites))
    query = f"WITH groups AS ({' UNION ALL '.join(tables)}) SELECT site, truth, {found}"
    rows = np.array(psql("SET client_min_messages = error", "SET jit = off", query), dtype=float)
    return [rows[rows[:, 0] == i, 1:] for i in range(len(sites))]


def loss(sites: list[Site], prior: Prior) -> float:
    """The mean error, plus the interval score of Gneiting and Raftery 2007."""

    def of_site(rows: Array) -> float:
        truth, estimate, lower, upper = rows.T
        miss = np.maximum(0, np.maximum(lower - truth, truth - upper))
        score = upper - lower + 2 * miss / (1 - DEFAULT_LEVEL)
        return float(np.mean(score + 5 * np.abs(estimate - truth)))

    return float(np.mean([of_site(rows) for rows in judge(sites, prior, DEFAULT_LEVEL)]))


def fit(sites: list[Site]) -> Prior:
    estimates = np.array([site.coefficients for site in sites]).T
    variances = np.array([site.variances for site in sites]).T
    *flagged, slope, flagged_slope, context = map(pooled, estimates, variances)
    kept, near, far = np.mean([site.tiers for site in sites], 0)
    drift = DRIFTS[np.sum([site.drift for site in sites], 0).argmax()]
    fitted = {
        "usual_conflict": np.mean([site.conflict for site in sites]),
        "flagged_offset": np.sqrt(np.square(flagged).sum(1).mean()),
        "slope": slope,
        "flagged_slope": flagged_slope,
        "context": context,
        "drift": drift / DEVIATION_PER_SCALE,
        "flags": [near / kept + 1e-3, far / kept + 1e-3],
    }
    prior = {name: np.round(value, 3).tolist() for name, value in fitted.items()} | BY_JUDGEMENT
    settings = SETTINGS
    if sites[0].task is TASKS[4]:
        # The domains of themes have no groups, so what only groups show is that of the general prior.
        general = json.loads(GENERAL_FILE.read_text())
        prior |= {name: general[name] for name in ("context", "drift")}
        settings = {"lean": BLAME_LEANS} | SETTINGS
    prior |= {name: values[0] for name, values in settings.items()}
    for name in [*settings, "offset"]:
        prior = min((prior | {name: it} for it in settings[name]), key=lambda it: loss(sites, it))
    return prior


def sites_of(model: str) -> list[Site]:
    if "multilingual" in model:
        install_multilingual()
    if not model.startswith("themes"):
        tables = kinds("dev") | {"hotels": load("hotels/calibrate")}
        if "multilingual" in model:
            tables = {kind: first_groups(table) for kind, table in tables.items()}
        return [read(scored(model, table), kind) for kind, table in tables.items()]
    sites = []
    for kind in themes.DOMAINS["dev"]:
        said = themes.said(model, themes.domain("dev", kind))
        for i, [theme] in enumerate(psql(f"SELECT DISTINCT theme FROM {said} ORDER BY 1")):
            rows = (
                f"SELECT (n % 2)::text AS group_id, op, truth FROM {said} WHERE theme = $${theme}$$"
            )
            sites.append(read(view(f"{said}_{i}", rows), kind))
    return sites


def first_groups(table: str) -> str:
    rows = f"SELECT *, row_number() OVER (PARTITION BY group_id ORDER BY md5(text)) AS place FROM {table}"
    few = f"SELECT * FROM ({rows}) AS t WHERE place <= 100 ORDER BY md5(group_id), place LIMIT {MULTILINGUAL_ROWS}"
    return view(f"{table}_few", few)


def fit_and_report(models: list[str]) -> Prior:
    sites = [site for model in models for site in sites_of(model)]
    tables = list(dict.fromkeys(site.kind for site in sites))
    figures: dict[str, list[list[float]]] = {kind: [] for kind in tables}
    for fold in range(FOLDS):
        left_out = [site for site in sites if site.kind in tables[fold::FOLDS]]
        prior = fit([site for site in sites if site.kind not in tables[fold::FOLDS]])
        for site, rows in zip(left_out, judge(left_out, prior, LEVEL), strict=True):
            figures[site.kind].append(summarise(rows.tolist()))
    found = np.array([np.mean(it, axis=0) for it in figures.values()])
    cells = (f"{e:.3f} / {c:.0%} / {w:.2f}" for e, c, w in (*found, found.mean(0)))
    print(f"Mean error / coverage at level {LEVEL} / mean width\n")
    show(["Kind left out", " and ".join(models)], zip([*tables, "mean"], cells, strict=True))
    return fit(sites)


def manifest_of(model: str) -> Path:
    [[start]] = psql(f"SELECT fingerprint FROM enn.versions WHERE model = '{model}' AND deployed")
    files = Path("models").glob("*/manifest.json")
    [file] = (it for it in files if hashlib.sha256(it.read_bytes()).hexdigest().startswith(start))
    return file


def main(models: list[str]) -> None:
    if not models:
        GENERAL_FILE.write_text(json.dumps(fit_and_report(GENERAL_MODELS)) + "\n")
    for model in models:
        prior, file = fit_and_report([model]), manifest_of(model)
        manifest = json.loads(file.read_text())
        if manifest["format"] < 3:
            sys.exit(f"{file} is of an earlier release, and never changes")
        manifest["calibration"]["prior"] = {"own": prior}
        file.write_text(json.dumps(manifest, indent=2) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])

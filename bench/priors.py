"""Fits the priors for a new site, writes them to src/prevalence/priors.json, and judges them.

The sites are the kinds of business in `dev_reviews`, and `hotels/calibrate`. No built-in model was
trained on them. src/prevalence/site.rs describes the model. Build again to use the new priors.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from common import BUILT_IN, kinds, load, psql, scored, show
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, gammaln
from sites import LEVEL, MIN_ROWS, summarise

Array: TypeAlias = NDArray[np.float64]
Prior: TypeAlias = dict[str, Any]

FILE = Path("src/prevalence/priors.json")
# These two are part of the stored format.
MAX_LOG_ODDS, FAR_VACUITY = 7.0, 0.95
# These are set by judgement. A group's mean is joined by this many typical rows. One group in ten
# is taken to differ from the usual in its share alone, and one in twenty to hold foreign rows.
PSEUDO_ROWS, SHIFTED, FOREIGN = 5.0, 0.1, 0.05
# A site's own fit is held near the pooled one by a prior with these loose deviations.
LOOSE = np.array([2.0, 0.5, 0.5, 0.2, 0.2])
# One sharpening serves all the models: that of these which has the least error.
SHARPENINGS = [1.0, 1.5, 2.0, 3.0]
# The sites' own fits are noisy, and their spread is scaled by the best of these.
SCALES = [0.4, 0.5, 0.6, 0.7, 0.8, 1.0]


class Site(NamedTuple):
    table: str
    group: NDArray[np.intp]
    y: Array
    z: Array
    flagged: Array
    far: Array

    def per_group(self, values: Array) -> Array:
        return np.bincount(self.group, values).astype(float)

    def mean_z(self) -> float:
        return float(self.z[self.flagged == 0].mean())

    def features(self, centre: float) -> Array:
        kept = 1 - self.flagged
        m = self.per_group(kept * (self.z - centre)) / (self.per_group(kept) + PSEUDO_ROWS)
        columns = [np.ones_like(self.z), self.z, self.flagged, self.flagged * self.z, m[self.group]]
        return np.column_stack(columns)


def read(table: str) -> Site:
    rows = psql(f"""
        SELECT dense_rank() OVER (ORDER BY group_id) - 1, (label = 'positive')::int,
               alpha[1] - 1, alpha[2] - 1, enn_is_ood(op)::int, (vacuity(op) > {FAR_VACUITY})::int
        FROM {table}, enn_alpha(op) AS alpha""")
    group, y, first, second, flagged, far = np.array(rows, dtype=float).T
    z = np.log((second + 1e-12) / (first + 1e-12)).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    return Site(table, group.astype(np.intp), y, z, flagged, far)


def logistic(x: Array, y: Array, weights: Array, mean: Array, loose: Array) -> tuple[Array, Array]:
    """The posterior mean and covariance of a logistic regression, by Laplace's approximation."""
    beta = mean.copy()
    for _ in range(50):
        q = expit(x @ beta)
        precision = (x.T * weights * q * (1 - q)) @ x + np.diag(loose**-2)
        step = np.linalg.solve(precision, x.T @ (weights * (y - q)) - (beta - mean) / loose**2)
        beta += step.clip(-0.5, 0.5)
    return beta, np.linalg.inv(precision)


def drift(site: Site, q: Array) -> float | None:
    """The likeliest standard deviation of a group's own error, if the site has enough groups."""
    residual, noise = site.per_group(site.y - q), site.per_group(q * (1 - q))
    if (site.per_group(np.ones_like(q)) >= MIN_ROWS).sum() < 5:
        return None
    logs = np.linspace(np.log(0.02), np.log(3), 200)
    variance = np.maximum(noise, 0.25) + (np.exp(logs)[:, None] * noise) ** 2
    # The posterior mean under a prior that is flat in the deviation, so that it is never zero.
    weights = logs - (np.log(variance) + residual**2 / variance).sum(1) / 2
    return float(np.average(logs, weights=np.exp(weights - weights.max())))


def flags(sites: list[Site]) -> Prior:
    """The negative binomial distribution of a group's false alarms, with equal weight for each site."""

    def loss(logs: Array) -> float:
        (odds, shape), total = np.exp(logs), 0.0
        for site in sites:
            kept, count = site.per_group(1 - site.flagged), site.per_group(site.flagged)
            part = odds * (kept + 1) / (shape + odds * (kept + 1))
            each = gammaln(count + shape) - gammaln(shape) + count * np.log(part)
            total -= np.average(each + shape * np.log(1 - part), weights=kept + 1)
        return total

    odds, shape = np.exp(minimize(loss, [-3.0, 0.0], method="Nelder-Mead").x)
    far = sum(site.far.mean() for site in sites) / sum(site.flagged.mean() for site in sites)
    return {"odds": [odds * (1 - far), odds * far], "shape": shape, "foreign": FOREIGN}


def fit(sites: list[Site]) -> Prior:
    centre = float(np.mean([site.mean_z() for site in sites]))
    xs = [site.features(centre) for site in sites]
    weights = np.concatenate([np.full(len(site.y), 1000 / len(site.y)) for site in sites])
    y = np.concatenate([site.y for site in sites])
    # So few sites cannot tell the mean of a from zero, nor d from their offsets. Fitting either raises
    # the error on a site that is left out.
    pooled, _ = logistic(np.vstack(xs), y, weights, np.zeros(5), LOOSE * [1e-6, 10, 10, 10, 1e-6])

    # Within a site m is measured from the site's own mean, so that d cannot stand in for a.
    own, context, drifts = [], [], []
    for site in sites:
        x = site.features(site.mean_z())
        own.append(logistic(x, site.y, np.ones(len(x)), pooled, LOOSE)[0])
        if (log_drift := drift(site, expit(x @ own[-1]))) is not None:
            context.append(own[-1][4])
            drifts.append(log_drift)

    # So few sites show little of the correlations, and those are halved.
    covariance = np.cov(np.array(own).T)
    covariance = (covariance + np.diag(np.diag(covariance))) / 2
    return {
        "errors": {
            "mean": pooled.tolist(),
            "root": np.linalg.cholesky(covariance).tolist(),
            "centre": centre,
            "pseudo_rows": PSEUDO_ROWS,
            "context_within_site": np.mean(context),
            "log_drift": [np.mean(drifts), np.std(drifts, ddof=1)],
            "share": np.mean([site.y.mean() for site in sites]),
            "shifted": SHIFTED,
        },
        "flags": flags(sites),
    }


def completed(prior: Prior, sharpening: float, scale: float) -> Prior:
    root = (scale * np.array(prior["errors"]["root"])).tolist()
    return prior | {"errors": prior["errors"] | {"root": root, "sharpening": sharpening}}


def judge(site: Site, prior: Prior) -> list[float]:
    """The mean error, coverage, width and interval score (Gneiting and Raftery 2007) of a site.

    A sketch stores its priors, so the extension itself can estimate with those of the other sites.
    """
    path = "more,details,0,priors"
    rows = psql(
        "SET client_min_messages = error",
        f"""
        SELECT truth, estimate, lower, upper FROM (
            SELECT avg((label = 'positive')::int) AS truth, prevalence_agg(op)::text::jsonb AS sketch
            FROM {site.table} GROUP BY group_id HAVING count(*) >= {MIN_ROWS}) AS groups,
            jsonb_set(sketch, '{{{path},errors,site}}', '{json.dumps(prior["errors"])}') AS half,
            jsonb_set(half, '{{{path},flags}}', '{json.dumps(prior["flags"])}') AS whole,
            enn_prevalence(whole::text::prevalence_sketch, level => {LEVEL})
        WHERE estimate IS NOT NULL""",
    )
    truth, _, lower, upper = np.array(rows, dtype=float).T
    miss = np.maximum(0, np.maximum(lower - truth, truth - upper))
    return [*summarise(rows), np.mean(upper - lower + 2 * miss / (1 - LEVEL))]


def rounded(value: object) -> object:
    if isinstance(value, dict):
        return {key: rounded(it) for key, it in value.items()}
    if isinstance(value, list):
        return [rounded(it) for it in value]
    return round(value, 4) if isinstance(value, float) else value


def main() -> None:
    tables = kinds("dev") | {"hotels": load("hotels/calibrate")}
    sites = {model: [read(scored(model, it)) for it in tables.values()] for model in BUILT_IN}
    # A kind without groups is fitted, but has no businesses to judge.
    judged = [i for i, site in enumerate(sites[BUILT_IN[0]]) if site.group.max() > 0]
    without = [[(own[i], fit(own[:i] + own[i + 1 :])) for i in judged] for own in sites.values()]

    def trial(sharpening: float, scale: float) -> Array:
        return np.array(
            [
                [judge(site, completed(prior, sharpening, scale)) for site, prior in it]
                for it in without
            ]
        )

    errors = [trial(it, 1.0)[..., 0].mean() for it in SHARPENINGS]
    show(["Sharpening", "Error"], np.column_stack([SHARPENINGS, errors]).round(4))
    sharpening = SHARPENINGS[int(np.argmin(errors))]
    found = np.array([trial(sharpening, scale) for scale in SCALES])
    means = found.mean((1, 2))
    show(
        ["Scale", "Error", "Coverage", "Width", "Interval score"],
        np.column_stack([SCALES, means]).round(3),
    )
    best = int(means[:, 3].argmin())

    priors = {}
    for own in sites.values():
        [[weights]] = (
            psql(f"""SELECT prevalence_agg(op)::text::jsonb #>> '{{more,details,0,weights}}'
                               FROM {own[0].table}""")
        )
        priors[weights] = fit(own)
    priors["general"] = fit([site for own in sites.values() for site in own])
    lines = (
        f'"{key}": {json.dumps(rounded(completed(it, sharpening, SCALES[best])))}'
        for key, it in priors.items()
    )
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")

    print(
        f"Mean error / coverage at level {LEVEL} / mean width, with the priors of the other kinds\n"
    )
    columns = [
        [f"{e:.3f} / {c:.0%} / {w:.2f}" for e, c, w, _ in (*it, it.mean(0))] for it in found[best]
    ]
    names = [name for i, name in enumerate(tables) if i in judged]
    show(["Kind left out", *BUILT_IN], zip([*names, "mean"], *columns, strict=True))


if __name__ == "__main__":
    main()

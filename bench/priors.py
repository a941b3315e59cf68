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
        shape, total = np.exp(logs[2]), 0.0
        for site in sites:
            kept = site.per_group(1 - site.flagged)
            for tier, odds in zip([site.flagged - site.far, site.far], np.exp(logs), strict=False):
                count, mean = site.per_group(tier), odds * (kept + 1)
                each = gammaln(count + shape) - gammaln(shape) + count * np.log(mean / (shape + mean))
                total -= np.average(each + shape * np.log(shape / (shape + mean)), weights=kept + 1)
        return total

    near, far, shape = np.exp(minimize(loss, [-3.0, -4.0, 0.0], method="Nelder-Mead").x)
    return {"odds": [near, far], "shape": shape, "foreign": FOREIGN}


def fit(sites: list[Site]) -> Prior:
    centre = float(np.mean([site.mean_z() for site in sites]))
    xs = [site.features(centre) for site in sites]
    weights = np.concatenate([np.full(len(site.y), 1000 / len(site.y)) for site in sites])
    y = np.concatenate([site.y for site in sites])
    pooled, _ = logistic(np.vstack(xs), y, weights, np.zeros(5), 10 * LOOSE)

    # Within a site m is measured from the site's own mean, so that d cannot stand in for a.
    own, within, drifts = [], [], []
    for site, x in zip(sites, xs, strict=True):
        ones, only_d = np.ones(len(x)), np.array([1, 1, 1, 1, 1e-6])
        own.append(logistic(x, site.y, ones, pooled, LOOSE * only_d)[0])
        local = site.features(site.mean_z())
        beta, covariance = logistic(local, site.y, ones, pooled, LOOSE)
        if (log_drift := drift(site, expit(local @ beta))) is not None:
            within.append([beta[4], covariance[4, 4]])
            drifts.append(log_drift)

    # Few sites show little of the correlations, so those are halved. A new site's spread is wider than
    # that of the n seen, by the factor of a prediction from a normal sample.
    n, errors = len(sites), np.array(own) - pooled
    covariance = errors.T @ errors / (n - 1) * (1 + 1 / n)
    covariance = (covariance + np.diag(np.diag(covariance))) / 2
    d, d_variance = np.array(within).T
    covariance[4, 4] = d.var(ddof=1) * (1 + 1 / len(d))
    return {
        "errors": {
            "mean": pooled.tolist(),
            "root": np.linalg.cholesky(covariance).tolist(),
            "centre": centre,
            "pseudo_rows": PSEUDO_ROWS,
            "context_within_site": np.average(d, weights=1 / (d_variance + covariance[4, 4])),
            "log_drift": [np.mean(drifts), np.std(drifts, ddof=1) * (1 + 1 / len(drifts)) ** 0.5],
            "share": np.mean([site.y.mean() for site in sites]),
            "shifted": SHIFTED,
        },
        "flags": flags(sites),
    }


def judge(site: Site, prior: Prior) -> list[float]:
    """A sketch stores its priors, so the extension itself can estimate with those of the other sites."""
    path = "more,details,0,priors"
    rows = psql(f"""
        SELECT truth, estimate, lower, upper FROM (
            SELECT avg((label = 'positive')::int) AS truth, prevalence_agg(op)::text::jsonb AS sketch
            FROM {site.table} GROUP BY group_id HAVING count(*) >= {MIN_ROWS}) AS groups,
            jsonb_set(sketch, '{{{path},errors,site}}', '{json.dumps(prior["errors"])}') AS half,
            jsonb_set(half, '{{{path},flags}}', '{json.dumps(prior["flags"])}') AS whole,
            enn_prevalence(whole::text::prevalence_sketch, level => {LEVEL})
        WHERE estimate IS NOT NULL""")
    return summarise(rows)


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(it) for key, it in value.items()}
    return [rounded(it) for it in value] if isinstance(value, list) else round(float(value), 4)


def main() -> None:
    tables = kinds("dev") | {"hotels": load("hotels/calibrate")}
    priors, everything, columns = {}, [], []
    for model in BUILT_IN:
        sites = [read(scored(model, table)) for table in tables.values()]
        [[weights]] = psql(f"""SELECT prevalence_agg(op)::text::jsonb #>> '{{more,details,0,weights}}'
                               FROM {sites[0].table}""")
        priors[weights] = fit(sites)
        everything += sites
        found = np.array([judge(it, fit([x for x in sites if x is not it])) for it in sites])
        columns.append([f"{e:.3f} / {c:.0%} / {w:.2f}" for e, c, w in (*found, found.mean(0))])
    priors["general"] = fit(everything)
    lines = (f'"{key}": {json.dumps(rounded(prior))}' for key, prior in priors.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Mean error / coverage at level {LEVEL} / mean width, with the priors of the other kinds\n")
    show(["Kind left out", *BUILT_IN], zip([*tables, "mean"], *columns, strict=True))


if __name__ == "__main__":
    main()

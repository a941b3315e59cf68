//! The one update by labeled rows. Validation, a calibration and an audit differ only in the rows that they
//! bring, and in the belief that they start from.

use std::collections::BTreeMap;

use super::fit::{Context, Fit};
use super::gaussian::{Gaussian, Local};
use super::predict::{self, Errors, HEAVY_TAIL, Known, Prediction, Source};
use super::prior::Prior;
use super::probabilities;
use super::regression::{self, Row, regress};
use super::shift::ln_dirichlet_multinomial;
use crate::Result;
use crate::prevalence::math::{add_scaled, logit, normalise, sigmoid, softmax};
use crate::prevalence::sketch::groups::Groups;
use crate::prevalence::sketch::sample::{CheckedRow, Sample};
use crate::prevalence::sketch::{Cells, Scale, Summary, Tier};
use crate::support::watch::Watch;

/// What was believed of a site's usual row is worth this many of the table's own.
const USUAL_ROWS: f64 = 80.0;

/// More labeled rows than this add nothing, since the model is not exactly right.
const MAX_ROWS: f64 = 1e5;

/// When a fit meets another table, this part of a group's variance is taken to be the whole table's.
const TABLE_PART: f64 = 1.0 / 3.0;

/// Until groups are labeled, the odds of a shifted one are this many times the prior's.
const UNGROUPED_ODDS: f64 = 3.0;

/// A table of which a random sample is labeled. Its versions have the same weights.
pub struct LabeledTable<'a> {
    pub parts: Vec<(&'a Summary, &'a Scale)>,
    pub groups: &'a Groups,
    pub sample: &'a Sample,
}

pub struct Update {
    pub site: Fit,
    /// The coefficients of the table as a whole, and the shares that they give its labeled rows.
    pub table: Gaussian,
    pub predicted: Vec<f64>,
}

/// Updates the `earlier` fit, or else the prior. The table has at least one labeled row.
pub fn update(
    prior: &Prior,
    earlier: Option<&Fit>,
    table: &LabeledTable,
    watch: &dyn Watch,
) -> Result<Update> {
    let (scale, classes) = (table.parts[0].1, table.parts[0].1.classes());
    let (rows, keys) = regression_rows(table.sample.rows(), scale);
    let mut tiers = [0.0; 3];
    table
        .sample
        .rows()
        .for_each(|(row, times)| tiers[Tier::of(&row.alpha(), row.is_flagged) as usize] += times);
    let flags = earlier.map_or(prior.flags, |it| it.flags).after(tiers);

    let errors = earlier.map_or(Errors::Unmeasured, Errors::OfSite);
    let sources = Vec::from_iter(table.parts.iter().map(|&(summary, scale)| Source {
        summary,
        scale,
        prior,
        errors,
    }));
    let totals =
        |tiers: &[Tier]| Summary::totals(table.parts.iter().map(|it| it.0), tiers, classes);
    let foreign = flags.judge(Tier::ALL.map(|tier| totals(&[tier]).rows as f64)).foreign.min(0.999);
    let mut cells = Cells::new(classes);
    for source in &sources {
        cells.extend(&predict::cells(source, sources.len())?, [1.0, 1.0, 1.0 - foreign]);
    }
    let (start, drift, least_inflation) = match earlier {
        // Many classes can show that the prior is too wide, where two cannot.
        None => {
            let start =
                prior.at(scale, &cells, &totals(&[Tier::Kept, Tier::Near]), USUAL_ROWS, watch)?;
            (start, prior.drift, (2.0 / classes as f64).max(0.1))
        }
        Some(site) => {
            let start = match totals(&[Tier::Kept]).rows {
                0 => site.coefficients.clone(),
                _ => {
                    Prediction::new(&sources, None, watch)?.local_belief(site, USUAL_ROWS, watch)?
                }
            };
            let drift = (1.0 - TABLE_PART).sqrt() * site.drift;
            (start.widened(|_| TABLE_PART * site.drift.powi(2)), drift.max(0.01), 1.0)
        }
    };
    let (pooled, _) =
        regress(&start.clone().widened(|_| drift * drift), &rows, None, least_inflation, watch)?;

    let usual = earlier.map_or(0.5 * classes as f64, |it| it.labeled.clamp(0.5, USUAL_ROWS));
    let mut shares = earlier.map_or(vec![1.0 / classes as f64; classes], Fit::shares);
    let own = cells.sum(&probabilities::of_cells(&pooled.means, &cells, &[]));
    add_scaled(&mut shares, cells.effective_rows() / usual / cells.weight(), &own);
    normalise(&mut shares);

    let is_grouped = table.groups.count() > 1;
    let context = context(table.groups, is_grouped, earlier.map(|it| &it.context));
    let contexts = Vec::from_iter(keys.iter().map(|&key| {
        let sums = table.groups.of(key).and_then(|sums| Some((sums.mean_log_odds()?, sums.1)));
        sums.map(|(mean, rows)| context.of(&mean, rows as f64)).unwrap_or_default()
    }));
    let groups = is_grouped.then_some(regression::Groups { contexts: &contexts, drift });
    let (coefficients, measured_drift) = regress(&start, &rows, groups, least_inflation, watch)?;
    let drift = if is_grouped { measured_drift } else { drift };

    let concentration =
        earlier.map_or(Fit::ROWS_OF_A_CLASS * classes as f64, |it| it.concentration);
    let ungrouped = sigmoid(logit(prior.shifted) + UNGROUPED_ODDS.ln());
    let site = Fit {
        coefficients: coefficients.rounded(),
        context,
        drift,
        pooled: pooled.means.iter().map(|mean| std::array::from_fn(|i| mean[i] as f32)).collect(),
        shifted: if is_grouped {
            prior.shifted
        } else {
            earlier.map_or(ungrouped, |it| it.shifted)
        },
        concentration: if is_grouped {
            concentration_of(&rows, &shares, concentration)
        } else {
            concentration
        },
        shares: shares.iter().map(|&share| (share as f32).max(1e-14)).collect(),
        labeled: (earlier.map_or(0.0, |it| it.labeled)
            + rows.iter().map(|it| it.weight).sum::<f64>())
        .min(1e12),
        flags,
    };
    let unbalanced = imbalance(table, &rows, &keys) * drift * drift;
    let predicted = predicted(&pooled.means, &rows);
    Ok(Update { site, table: pooled.widened(|_| unbalanced).rounded(), predicted })
}

/// Updates the belief about one group with its own checked rows. `sources` are its rows, and `site` speaks for
/// them. It also gives the checked rows as known ones, but for their part of the group.
pub fn update_group<'a>(
    site: &Fit,
    sources: &[Source],
    checked: impl Iterator<Item = (&'a CheckedRow, f64)> + Clone,
    watch: &dyn Watch,
) -> Result<(Gaussian, Known)> {
    let (rows, _) = regression_rows(checked, sources[0].scale);
    let start = Prediction::new(sources, None, watch)?.local_belief(site, 0.0, watch)?;
    let (own, _) =
        regress(&start.widened(|_| HEAVY_TAIL * site.drift.powi(2)), &rows, None, 1.0, watch)?;
    let mut shares = vec![0.0; own.means.len()];
    rows.iter().for_each(|row| shares[row.class] += row.weight);
    normalise(&mut shares);
    let known = Known { part: 0.0, shares, predicted: predicted(&own.means, &rows) };
    Ok((own.rounded(), known))
}

/// Gives rows whose weights add up to their effective number, and the key of each of their groups.
fn regression_rows<'a>(
    sample: impl Iterator<Item = (&'a CheckedRow, f64)> + Clone,
    scale: &Scale,
) -> (Vec<Row>, Vec<u64>) {
    let sum = |power| {
        sample.clone().map(|(row, times)| times * row.weight.get().powi(power)).sum::<f64>()
    };
    let unit = (sum(1) / sum(2)).min(MAX_ROWS / sum(1));
    let mut keys = Vec::from_iter(sample.clone().map(|(row, _)| row.group));
    keys.sort_unstable();
    keys.dedup();
    let row = |(row, times): (&CheckedRow, f64)| Row {
        log_odds: scale.log_odds(&row.alpha()),
        is_flagged: row.is_flagged,
        class: row.class,
        weight: times * row.weight.get() * unit,
        group: keys.partition_point(|&key| key < row.group),
    };
    (sample.map(row).collect(), keys)
}

fn predicted(means: &[Local], rows: &[Row]) -> Vec<f64> {
    let (mut shares, mut q) = (vec![0.0; means.len()], Vec::new());
    for row in rows {
        q.clear();
        probabilities::of_row(means, &row.log_odds, row.is_flagged, &[], &mut q);
        add_scaled(&mut shares, row.weight, &q);
    }
    normalise(&mut shares);
    shares
}

/// Measures m from the table's mean log-odds, if this table or an earlier one had groups.
fn context(groups: &Groups, is_grouped: bool, earlier: Option<&Context>) -> Context {
    let all = groups.of_all();
    match (all.mean_log_odds(), earlier) {
        (Some(mean), Some(Context::Centre(centre))) => {
            let part = all.1 as f64 / (all.1 as f64 + USUAL_ROWS);
            let between = |(own, &old): (f64, &f32)| old + (part * (own - f64::from(old))) as f32;
            Context::Centre(mean.into_iter().zip(centre).map(between).collect())
        }
        (Some(mean), _) if is_grouped => {
            Context::Centre(mean.into_iter().map(|it| it as f32).collect())
        }
        _ => earlier.cloned().unwrap_or(Context::UNMEASURED),
    }
}

/// Gives the posterior geometric mean of the concentration, from how the labeled groups' shares differ.
fn concentration_of(rows: &[Row], shares: &[f64], prior: f64) -> f64 {
    /// A natural group's rows overstate how far its shares are from the usual ones.
    const OVERSTATEMENT: f64 = 2.0;
    let mut groups: BTreeMap<usize, BTreeMap<usize, f64>> = BTreeMap::new();
    for row in rows {
        *groups.entry(row.group).or_default().entry(row.class).or_default() += row.weight;
    }
    let logs = Vec::from_iter((-4..=8).map(|step| f64::from(step) / 2.0));
    let log_weight = |log: &f64| {
        let rows = OVERSTATEMENT * prior * log.exp();
        let of_group = |counts: &BTreeMap<usize, f64>| {
            ln_dirichlet_multinomial(
                counts.iter().map(|(&k, &count)| (count, rows * shares[k])),
                rows,
            )
        };
        groups.values().map(of_group).sum::<f64>() - log * log / 2.0
    };
    let mut weights = Vec::from_iter(logs.iter().map(log_weight));
    softmax(&mut weights);
    (prior * logs.iter().zip(weights).map(|(log, weight)| log * weight).sum::<f64>().exp())
        .clamp(0.01, 1e5)
}

/// Gives the part of a group's variance that the table has, because some groups have more of the labeled rows
/// than chance would give them.
fn imbalance(table: &LabeledTable, rows: &[Row], keys: &[u64]) -> f64 {
    let mut labeled = vec![0.0; keys.len()];
    rows.iter().zip(table.sample.rows()).for_each(|(row, (_, times))| labeled[row.group] += times);
    let (count, all) = (labeled.iter().sum::<f64>(), table.groups.sizes().sum::<u64>() as f64);
    let of_labeled = |(own, &key): (&f64, &u64)| {
        own / count * (own / count - 2.0 * table.groups.of(key).map_or(0.0, |it| it.0 as f64) / all)
    };
    let squares = table.groups.sizes().map(|size| (size as f64 / all).powi(2)).sum::<f64>()
        + labeled.iter().zip(keys).map(of_labeled).sum::<f64>();
    (squares - 2.0 / count).clamp(0.0, 1.0)
}

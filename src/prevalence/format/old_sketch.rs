//! Sketches of formats 1 and 2, as today's parts.

#![expect(dead_code, reason = "a field must be read to reach the next")]

use serde::{Deserialize, Deserializer};

use super::encoding::one_per_part;
use super::old_calibration::{Calibration, Flags, Natural, Site, fit_of};
use crate::opinion::{Fingerprint, Labels, MAX_CLASSES, Origin, one_per_class};
use crate::prevalence::math::{logit, normalise};
use crate::prevalence::model::{self, AuditedTable, Gaussian, Local, Scope, UNVALIDATED};
use crate::prevalence::sketch::histogram::{Bin, Histogram, bins};
use crate::prevalence::sketch::lattice::{self, Point, Sums};
use crate::prevalence::sketch::{
    self, ByUnit, CheckedTallies, Mass, Scale, Stratum, Summary, Tallies, Totals,
};
use crate::prevalence::versions::Part;
use crate::support::bounded;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sketch {
    pub format: u8,
    pub labels: Labels,
    #[serde(deserialize_with = "one_per_part")]
    pub parts: Vec<OldPart>,
    /// Format 1 has none of this.
    #[serde(default)]
    pub more: Option<More>,
}

#[derive(Deserialize)]
pub struct OldPart {
    origin: Option<OldOrigin>,
    positive: Option<usize>,
    calibration: Calibration,
    ood: u64,
    #[serde(deserialize_with = "one_per_class")]
    tallies: Vec<Tally>,
    shape: Shape,
}

type OldOrigin = (String, i32, Fingerprint);

type Tally = (u64, u64, u64);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Shape {
    Histogram(#[serde(deserialize_with = "bins")] Vec<(u16, u64, u64)>),
    Lattice {
        coarseness: u8,
        #[serde(deserialize_with = "cells")]
        cells: Vec<(Point, OldSums)>,
    },
}

#[derive(Deserialize)]
struct OldSums(u64, #[serde(deserialize_with = "one_per_class")] Vec<(u16, u64, u64)>);

fn cells<'de, D: Deserializer<'de>>(cells: D) -> Result<Vec<(Point, OldSums)>, D::Error> {
    lattice::cells_of(cells, |(point, sums): &(Point, OldSums)| sums.1.len().max(point.size()))
}

#[derive(Deserialize)]
pub struct More {
    /// A part that came from format 1 has none.
    #[serde(deserialize_with = "one_per_part")]
    details: Vec<Option<Details>>,
    adjustment: Option<Adjustment>,
}

#[derive(Deserialize)]
struct Details {
    weights: Option<Fingerprint>,
    priors: Priors,
    flagged: [Tier; 2],
}

#[derive(Deserialize)]
struct Priors {
    errors: ErrorModel,
    flags: Flags,
    trusted_rows: f64,
}

/// Only a site's says more than the calibration does.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ErrorModel {
    Site(Box<Site>),
    Regimes {
        natural: Natural,
        natural_weight: f64,
        natural_error: f64,
        shifted_error: f64,
        drift: f64,
    },
    Shifted {
        drift: f64,
        site: f64,
    },
}

/// The histogram is empty unless there are two classes.
#[derive(Deserialize)]
struct Tier {
    #[serde(deserialize_with = "one_per_class")]
    tallies: Vec<Tally>,
    #[serde(deserialize_with = "bins")]
    histogram: Vec<(u16, u64, u64)>,
}

#[derive(Deserialize)]
pub struct Adjustment {
    #[serde(deserialize_with = "one_per_part")]
    origins: Vec<Option<OldOrigin>>,
    weights: Option<Fingerprint>,
    table: Table,
    #[serde(deserialize_with = "one_per_class")]
    sums: Vec<CheckedSums>,
    flags: Flags,
    correction: Correction,
}

#[derive(Deserialize)]
struct Table {
    #[serde(deserialize_with = "one_per_class")]
    tallies: Vec<Tally>,
    largest_group: u64,
    is_complete: bool,
}

/// The tallies of one class over all the checked rows and over its members, and the number of those.
#[derive(Deserialize)]
pub struct CheckedSums {
    all: Tally,
    members: Tally,
    rows: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Correction {
    Site { groups: Box<Site>, table: Box<Site> },
    Residuals(#[serde(deserialize_with = "one_per_class")] Vec<Residuals>),
}

#[derive(Deserialize)]
struct Residuals {
    #[serde(deserialize_with = "strata")]
    strata: Vec<(u16, f64)>,
    everywhere: f64,
    /// The variance of the error that the checked rows measured in the class's share.
    noise: f64,
    site: f64,
    group: f64,
}

fn strata<'de, D: Deserializer<'de>>(strata: D) -> Result<Vec<(u16, f64)>, D::Error> {
    bounded::list(strata, "the number of strata", 2 * MAX_CLASSES)
}

impl Sketch {
    /// What it gives has yet to be validated.
    pub fn convert(self) -> Result<(Vec<Part>, Option<model::Adjustment>)> {
        let (details, adjustment) = match self.more {
            None if self.format == 1 => (self.parts.iter().map(|_| None).collect(), None),
            Some(more) if self.format == 2 && more.details.len() == self.parts.len() => {
                (more.details, more.adjustment)
            }
            _ => {
                return Err(Error::malformed(
                    "list of details",
                    "it does not match the format and the versions",
                ));
            }
        };
        let parts =
            self.parts.into_iter().zip(details).map(|(part, details)| part.convert(details));
        Ok((
            parts.collect::<Result<_>>()?,
            adjustment.map(|it| it.convert(self.labels.len())).transpose()?,
        ))
    }
}

/// Gives `None` for no rows.
fn tallies(old: impl Iterator<Item = Tally> + Clone) -> Option<Tallies> {
    let rows = old.clone().fold(0, |rows: u64, it| rows.saturating_add(it.0));
    let classes = old.map(|it| <[u64; 3]>::from(it).map(u128::from)).collect();
    (rows > 0).then_some(Tallies { rows, mass: Mass::of_rows(rows), classes })
}

fn histogram(bins: Vec<(u16, u64, u64)>) -> sketch::Shape {
    let bin =
        |(position, rows, sum): (u16, u64, u64)| Bin(position, Mass::of_rows(rows), sum.into());
    sketch::Shape::Histogram(Histogram(bins.into_iter().map(bin).collect()))
}

/// Rebuilds flagged rows of which only the tallies were kept. Each gives its winner this many times the evidence
/// of any other class.
fn rebuilt(tallies: Tallies, scale: &Scale, lead: f32) -> Result<Stratum> {
    tallies.validate(scale.classes())?;
    let mut shape = sketch::Shape::new(scale.classes());
    for (class, &[wins, ..]) in tallies.classes.iter().enumerate().filter(|it| it.1[0] > 0) {
        let alpha =
            Vec::from_iter((0..scale.classes()).map(|k| 1.0 + if k == class { lead } else { 1.0 }));
        shape.add(scale, &alpha, Mass(wins, wins));
    }
    Ok(Stratum { tallies, shape })
}

impl OldPart {
    fn convert(self, details: Option<Details>) -> Result<Part> {
        let site = details.as_ref().and_then(|it| match &it.priors.errors {
            ErrorModel::Site(site) => Some((&**site, it.priors.flags)),
            _ => None,
        });
        let mut calibration = self.calibration.convert(site)?;
        calibration.scale.of_evidence = self.origin.is_some();
        let (scale, classes) = (&calibration.scale, calibration.classes());
        let shape = match self.shape {
            Shape::Histogram(bins) => histogram(bins),
            Shape::Lattice { coarseness, cells } => {
                let wide =
                    |(class, sum, squares): (u16, u64, u64)| (class, sum.into(), squares.into());
                let sums =
                    |it: OldSums| Sums(Mass::of_rows(it.0), it.1.into_iter().map(wide).collect());
                let cells = cells.into_iter().map(|(point, old)| (point, sums(old))).collect();
                sketch::Shape::Lattice(lattice::Stored { coarseness, cells }.into())
            }
        };
        let kept = tallies(self.tallies.into_iter()).map(|tallies| Stratum { tallies, shape });
        let weights = details.as_ref().and_then(|it| it.weights);
        let [near, far] = match details {
            Some(details) => details.flagged.map(|tier| {
                tallies(tier.tallies.into_iter()).map(|tallies| match classes {
                    2 => Ok(Stratum { tallies, shape: histogram(tier.histogram) }),
                    _ => rebuilt(tallies, scale, 2.0 * classes as f32),
                })
            }),
            // Format 1 only counted its flagged rows, so they become rows that favour no class.
            None => {
                let even = (
                    self.ood.saturating_mul(sketch::tallies::UNIT / classes as u64),
                    1.0 - 1.0 / classes as f64,
                );
                let tally = |k| {
                    (if k == 0 { self.ood } else { 0 }, even.0, (even.0 as f64 * even.1) as u64)
                };
                [None, tallies((0..classes).map(tally)).map(|tallies| rebuilt(tallies, scale, 1.0))]
            }
        };
        let rows = Summary([kept, near.transpose()?, far.transpose()?].map(ByUnit::unweighted));
        let origin = self.origin.map(|it| Origin::new(it.0, it.1, it.2)).transpose()?;
        Ok(Part { origin, weights, positive: self.positive, calibration, rows })
    }
}

pub fn checked_tallies(sums: &[CheckedSums]) -> CheckedTallies {
    let members = sums.iter().map(|it| (it.rows, it.members.1, it.members.2));
    CheckedTallies {
        all: ByUnit::unweighted(tallies(sums.iter().map(|it| it.all))),
        members: ByUnit::unweighted(tallies(members)),
    }
}

impl Adjustment {
    fn convert(self, classes: usize) -> Result<model::Adjustment> {
        let (all, sums) = (
            ByUnit::unweighted(tallies(self.table.tallies.into_iter())),
            checked_tallies(&self.sums),
        );
        all.validate(|it| it.validate(classes)).and_then(|()| sums.validate(classes))?;
        let (rows, [checked, members]) = (Totals::of(classes, all.iter()), sums.totals(classes));
        let (site, coefficients) = match self.correction {
            Correction::Site { groups, table } => (groups.fit(self.flags)?, table.coefficients()?),
            Correction::Residuals(residuals) if residuals.len() == classes => {
                let (coefficients, shares) = offsets(&rows, &checked, &members, &residuals);
                (fit_of(&coefficients, &shares, checked.weight), coefficients.rounded())
            }
            _ => {
                return Err(Error::malformed(
                    "adjustment",
                    format!("it is not of {classes} classes"),
                ));
            }
        };
        // The fit left the checked rows no mean residual.
        let predicted = members.wins.iter().map(|wins| wins / members.weight).collect();
        let table = AuditedTable { rows, checked, members, coefficients, predicted };
        Ok(model::Adjustment { site, table, scope: Scope::Unstated })
    }
}

/// Residuals corrected shares and not log-odds. This gives the offsets that move the table's mean probabilities
/// as far as the checked rows' residuals do, and the shares that they lead to.
fn offsets(
    rows: &Totals,
    checked: &Totals,
    members: &Totals,
    residuals: &[Residuals],
) -> (Gaussian, Vec<f64>) {
    let (classes, prior) = (residuals.len(), &UNVALIDATED);
    let (mut shares, mut offsets, mut variances) = (Vec::new(), Vec::new(), Vec::new());
    for (k, Residuals { noise, .. }) in residuals.iter().enumerate() {
        let mean = (rows.expected[k] / rows.weight).clamp(1e-6, 1.0 - 1e-6);
        let residual = (members.wins[k] - checked.expected[k]) / (checked.weight + 1.0);
        let (share, doubt) = (
            (mean + residual).clamp(mean / 10.0, 0.9 + mean / 10.0),
            rows.variance[k] / rows.weight,
        );
        let offset = (logit(share) - logit(mean)) * mean * (1.0 - mean) / doubt.max(1e-6);
        shares.push(share);
        offsets.push(offset.clamp(-4.0, 4.0) * (1.0 - 1.0 / classes as f64));
        variances.push((noise / (doubt * doubt).max(1e-12)).clamp(0.0, 4.0));
    }
    normalise(&mut shares);
    let deviations =
        Local::new(0.01, prior.flagged_offset, 0.1, prior.flagged_slope[1], prior.context[1]);
    let unchanged = Gaussian::independent(classes, Local::z(), deviations);
    (unchanged.shifted(&offsets).widened(|class| variances[class]), shares)
}

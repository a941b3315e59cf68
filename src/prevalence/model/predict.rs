//! From a belief about the coefficients to a group's shares.

use std::borrow::Cow;

use super::fit::Fit;
use super::flags::{FlagOdds, Verdict};
use super::gaussian::{Factors, Gaussian, Local, features};
use super::prior::Prior;
use super::probabilities;
use super::shift::Shift;
use crate::Result;
use crate::prevalence::math::{add_scaled, dot, moments, normalise, proportion_variance, winner};
use crate::prevalence::posterior::{Component, Mixture, Posterior};
use crate::prevalence::sketch::{Cells, Scale, Summary, Tier};
use crate::support::watch::Watch;

/// A group's cells have about this many log-odds at most.
const MAX_VALUES: usize = 1 << 21;

/// Evenly spaced points of the standard normal distribution. Each has its weight, its place, and the place of
/// the same quantile in Student's t with four degrees of freedom. The last five are also used mirrored.
const NODES: [[f64; 3]; 6] = [
    [0.239_54, 0.0, 0.0],
    [0.200_10, 0.6, 0.654_5],
    [0.116_61, 1.2, 1.414_4],
    [0.047_41, 1.8, 2.431_5],
    [0.013_45, 2.4, 3.980_4],
    [0.002_66, 3.0, 6.620_2],
];

/// Each node is a normal curve as wide as half the distance to the next, so the places are drawn in by this.
const NODE_SHRINKAGE: f64 = 0.954;

/// A normal error of this many times the variance has the 90% interval of that t.
pub const HEAVY_TAIL: f64 = 1.68;

/// The rows of one version, and what is known of its errors on them.
pub struct Source<'a> {
    pub summary: &'a Summary,
    pub scale: &'a Scale,
    pub prior: &'a Prior,
    pub errors: Errors<'a>,
}

#[derive(Clone, Copy)]
pub enum Errors<'a> {
    Unmeasured,
    /// The rows are some group of a site that has labeled rows.
    OfSite(&'a Fit),
    /// These `coefficients` were fitted to checked rows of this very table or group.
    OfTheseRows {
        site: &'a Fit,
        coefficients: &'a Gaussian,
        is_group: bool,
        drift: f64,
    },
}

/// Rows among a group's own whose classes are known.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    /// Their part of the group's weight.
    pub part: f64,
    /// Their true shares, and those that the coefficients give them.
    #[serde(deserialize_with = "crate::opinion::one_per_class")]
    pub shares: Vec<f64>,
    #[serde(deserialize_with = "crate::opinion::one_per_class")]
    pub predicted: Vec<f64>,
}

/// Cells that one belief speaks for.
struct Piece<'a> {
    cells: Cells,
    errors: Errors<'a>,
    coefficients: Cow<'a, Gaussian>,
    factors: Factors,
    drift: f64,
    mislabeling: f64,
    /// The probabilities of the cells if the group is natural, and if it is shifted and that differs.
    natural: Vec<f64>,
    shifted: Option<Vec<f64>>,
}

pub struct Prediction<'a> {
    pieces: Vec<Piece<'a>>,
    context: Vec<f64>,
    shift: Option<Shift>,
    /// The weight of the genuine rows, their effective number, and the part of all rows that seems foreign.
    weight: f64,
    rows: f64,
    foreign: f64,
    /// The shares if the group is natural, if it is shifted, and without knowing which.
    by_kind: [Vec<f64>; 2],
    shares: Vec<f64>,
    /// The known rows' part of the genuine ones, their shares, and the shares of the others.
    known: Option<(f64, Vec<f64>, Vec<f64>)>,
}

/// What is believed of a share, with its error split by where it comes from. The split says what cancels in
/// a comparison.
pub struct Share {
    pub estimate: f64,
    pub mixture: Mixture,
    /// The effective number of the group's genuine rows.
    pub rows: f64,
    /// The variances that come of not knowing each row's label, of the estimate between samples of one group,
    /// and of foreign rows that may be genuine after all.
    pub of_rows: f64,
    pub of_sampling: f64,
    pub of_foreign: f64,
    /// The standard deviation that comes of the group's own error.
    pub group: f64,
    /// How far the share moves with each of the site's independent errors, of variance 1.
    pub site: Vec<f64>,
}

fn tiers(source: &Source) -> [f64; 3] {
    Tier::ALL.map(|tier| source.summary.rows(tier) as f64)
}

fn verdict(sources: &[Source]) -> (Verdict, [f64; 3]) {
    let (mut rows, mut odds, mut weight) = ([0.0; 3], [0.0; 2], 0.0);
    for source in sources {
        let FlagOdds(near, far) = match source.errors {
            Errors::Unmeasured => source.prior.flags,
            Errors::OfSite(site) | Errors::OfTheseRows { site, .. } => site.flags,
        };
        let own = tiers(source);
        add_scaled(&mut rows, 1.0, &own);
        add_scaled(&mut odds, own[0] + 1e-9, &[near, far]);
        weight += own[0] + 1e-9;
    }
    (FlagOdds(odds[0] / weight, odds[1] / weight).judge(rows), rows)
}

/// Counts the flagged rows that false alarms cannot explain.
pub fn unexpected_flags(sources: &[Source]) -> f64 {
    let (Verdict { foreign, unfamiliar }, [_, near, far]) = verdict(sources);
    foreign * far + unfamiliar * (near + (1.0 - foreign) * far)
}

/// Gives the cells of a source, within its part of the limit.
pub fn cells(source: &Source, sources: usize) -> Result<Cells> {
    source.summary.cells(source.scale, MAX_VALUES / sources)
}

impl<'a> Piece<'a> {
    fn new(
        cells: Cells,
        source: &Source<'a>,
        errors: Errors<'a>,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let Prior { drift, mislabeling, .. } = *source.prior;
        // Confident mistakes at a rate of 1/n can hide in n labeled rows.
        let hidden = |site: &Fit| mislabeling.min(1.0 / (site.labeled + 2.0));
        let (coefficients, drift, mislabeling) = match errors {
            Errors::Unmeasured => {
                let read =
                    Summary::totals([source.summary], &[Tier::Kept, Tier::Near], cells.classes);
                (
                    Cow::Owned(source.prior.at(source.scale, &cells, &read, 0.0, watch)?),
                    drift,
                    mislabeling,
                )
            }
            Errors::OfSite(site) => (Cow::Borrowed(&site.coefficients), site.drift, hidden(site)),
            Errors::OfTheseRows { site, coefficients, drift, .. } => {
                (Cow::Borrowed(coefficients), drift, hidden(site))
            }
        };
        let (factors, natural) = (coefficients.factors()?, Vec::new());
        Ok(Self {
            cells,
            errors,
            coefficients,
            factors,
            drift,
            mislabeling,
            natural,
            shifted: None,
        })
    }

    fn site(&self) -> Option<&'a Fit> {
        if let Errors::OfSite(site) = self.errors { Some(site) } else { None }
    }

    fn context<'b>(&self, context: &'b [f64]) -> &'b [f64] {
        let has_centre =
            self.site().is_some_and(|site| matches!(site.context, super::fit::Context::Centre(_)));
        if has_centre { context } else { &[] }
    }
}

impl<'a> Prediction<'a> {
    /// At least one of the sources has a row that is not flagged.
    pub fn new(sources: &[Source<'a>], known: Option<Known>, watch: &dyn Watch) -> Result<Self> {
        let (classes, (Verdict { foreign, unfamiliar }, _)) =
            (sources[0].scale.classes(), verdict(sources));
        let (mut pieces, mut all) = (Vec::new(), 0.0);
        for source in sources {
            let own = cells(source, sources.len())?;
            all += own.weight();
            // No fit speaks for unfamiliar rows, so they are counted as if there were none.
            let apart = if let Errors::OfSite(_) = source.errors { unfamiliar } else { 0.0 };
            for (errors, kept, flagged) in
                [(source.errors, 1.0, 1.0 - apart), (Errors::Unmeasured, 0.0, apart)]
            {
                let mut cells = Cells::new(classes);
                cells.extend(&own, [kept, flagged, flagged * (1.0 - foreign)]);
                if cells.squares() > 0.0 {
                    pieces.push(Piece::new(cells, source, errors, watch)?);
                }
            }
        }
        let weight: f64 = pieces.iter().map(|it| it.cells.weight()).sum();
        let rows = weight * (weight / pieces.iter().map(|it| it.cells.squares()).sum::<f64>());
        let context = context(&pieces, classes);
        for piece in &mut pieces {
            piece.natural = probabilities::of_cells(
                &piece.coefficients.means,
                &piece.cells,
                piece.context(&context),
            );
        }
        let shift = shift(&mut pieces, classes, watch)?;

        let mut by_kind = [vec![0.0; classes], vec![0.0; classes]];
        for Piece { cells, natural, shifted, .. } in &pieces {
            add_scaled(&mut by_kind[0], 1.0 / weight, &cells.sum(natural));
            add_scaled(
                &mut by_kind[1],
                1.0 / weight,
                &cells.sum(shifted.as_ref().unwrap_or(natural)),
            );
        }
        let shifted = shift.as_ref().map_or(0.0, |it| it.probability);
        let between = |(natural, other): (&f64, &f64)| natural + shifted * (other - natural);
        let shares = Vec::from_iter(by_kind[0].iter().zip(&by_kind[1]).map(between));
        let known = known.map(|Known { part, shares: truth, predicted }| {
            let part = (part * all / weight).min(1.0);
            let rest = |(all, own): (&f64, &f64)| (all - part * own).max(1e-12);
            let mut others = Vec::from_iter(shares.iter().zip(&predicted).map(rest));
            normalise(&mut others);
            (part, truth, others)
        });
        let foreign = 1.0 - weight / all;
        Ok(Self { pieces, context, shift, weight, rows, foreign, by_kind, shares, known })
    }

    /// Gives the belief about the coefficients of these very rows, where `site` speaks for them. The group's
    /// own error is not in it yet.
    pub fn local_belief(&self, site: &Fit, prior_rows: f64, watch: &dyn Watch) -> Result<Gaussian> {
        let mut cells = Cells::new(self.shares.len());
        self.pieces.iter().for_each(|piece| cells.extend(&piece.cells, [1.0; 3]));
        let usual = probabilities::of_cells(&site.coefficients.means, &cells, &[]);
        let offsets =
            |shares| probabilities::offsets_for(&cells, &usual, shares, prior_rows, watch);
        let (natural, shifted) = (offsets(&self.by_kind[0])?, offsets(&self.by_kind[1])?);
        let weight = self.shift.as_ref().map_or(0.0, |it| it.probability);
        let gap = |class: usize| shifted[class] - natural[class];
        let mean = Vec::from_iter((0..cells.classes).map(|k| natural[k] + weight * gap(k)));
        let of_either_kind = |class| 4.0 * weight * (1.0 - weight) * gap(class).powi(2);
        Ok(site.coefficients.clone().shifted(&mean).widened(of_either_kind))
    }

    /// Predicts the mean of a value from 0 to 1 that each class has. For a share, the values are 0 and 1.
    pub fn of(&self, values: &[f64]) -> Share {
        let (mut site, mut own, mut group) = (Vec::new(), Vec::new(), vec![0.0; values.len()]);
        let (mut mislabeling, mut unmeasured) = (0.0, 0.0);
        for piece in &self.pieces {
            let (gradient, part) =
                (self.gradient(piece, values), piece.cells.weight() / self.weight);
            // Versions are taken to err together, so their loadings add up.
            let loadings = piece.factors.loadings(&gradient);
            let is_group = matches!(piece.errors, Errors::OfTheseRows { is_group: true, .. });
            let sums = if is_group { &mut own } else { &mut site };
            sums.resize(loadings.len(), 0.0);
            add_scaled(sums, 1.0, &loadings);
            group.iter_mut().zip(&gradient).for_each(|(sum, it)| *sum += piece.drift * it[0]);
            mislabeling += part * piece.mislabeling;
            unmeasured += part * f64::from(matches!(piece.errors, Errors::Unmeasured));
        }
        let (of_site, of_own, of_group) =
            (dot(&site, &site), dot(&own, &own), dot(&group, &group) / 2.0);
        let evenly =
            Vec::from_iter(self.shares.iter().map(|it| it.midpoint(1.0 / values.len() as f64)));
        let (estimate, spread) = (dot(&self.shares, values), moments(&evenly, values).1);
        let mislabeling = 2.0 * mislabeling * spread.sqrt();

        // All the errors move the share as one offset would, and the share follows that offset exactly.
        let natural = self.values_of_cells(values, |piece| Some(&piece.natural));
        let sensitivity =
            natural.iter().map(|it| it.weight * it.mean * (1.0 - it.mean)).sum::<f64>();
        let of_offset = |variance: f64| (variance / sensitivity.powi(2).max(1e-300)).min(100.0);
        let light = of_offset((1.0 - unmeasured) * of_site + of_own);
        let heavy = of_offset(unmeasured * of_site + of_group);
        let unknown = self.known.as_ref().map_or(1.0, |known| 1.0 - known.0);
        let mixture =
            |cells: &[CellValue]| self.over_offsets(cells, [light, heavy], mislabeling, unknown);
        let mut share = Share {
            estimate,
            mixture: mixture(&natural),
            rows: self.rows,
            of_rows: unknown * natural.iter().map(|it| it.squares * it.variance).sum::<f64>(),
            of_sampling: 0.0,
            of_foreign: 0.0,
            group: HEAVY_TAIL * of_group + of_own,
            site,
        };
        // A count of labels varies between samples as the true share does, and a fitted estimate a little more.
        share.of_sampling = (1.0 - unmeasured) * share.of_rows;

        if let Some(shift) = &self.shift {
            let fitted = self.values_of_cells(values, |piece| piece.shifted.as_ref());
            let part: f64 = fitted.iter().map(|it| it.weight).sum();
            let mean = |of: fn(&CellValue) -> f64| {
                fitted.iter().map(|it| it.weight * of(it)).sum::<f64>() / part
            };
            let more = shift.uncertainty(values, mean(|it| it.mean), mean(|it| it.variance));
            let all = self.values_of_cells(values, |it| it.shifted.as_ref().or(Some(&it.natural)));
            let widened = |it: Component| {
                Component::new(
                    it.weight,
                    it.mean + part * more.bias,
                    it.variance() + part * part * more.variance,
                )
            };
            share.mixture.blend(shift.probability, mixture(&all).0.into_iter().map(widened));
            let gap = dot(&self.by_kind[1], values) - dot(&self.by_kind[0], values);
            share.of_sampling += shift.probability * more.sampling;
            share.group += shift.probability
                * ((1.0 - shift.probability) * gap * gap
                    + (more.variance - more.sampling).max(0.0));
        }
        // The more of a group seems foreign, the likelier it is that the model is the stranger.
        if self.foreign > 1e-3 {
            let any_class = values.iter().sum::<f64>() / values.len() as f64;
            let (gap, variance) =
                (self.foreign * (any_class - estimate), self.foreign.powi(2) * spread);
            let genuine = Component::new(1.0, estimate + gap, share.mixture.variance() + variance);
            share.mixture.blend(self.foreign / 2.0, [genuine]);
            share.of_foreign = self.foreign / 2.0 * (gap * gap + variance);
        }
        if let Some((part, truth, others)) = &self.known {
            let (known, others) = (part * dot(truth, values), dot(others, values));
            for it in &mut share.mixture.0 {
                let mean = known + unknown * (it.mean + others - estimate).clamp(0.0, 1.0);
                *it = Component::new(it.weight, mean, unknown * unknown * it.variance());
            }
            share.estimate = known + unknown * others;
        }
        let tails = (1.0 + unmeasured * (HEAVY_TAIL - 1.0)).sqrt();
        share.site.iter_mut().for_each(|it| *it *= unknown * tails);
        share.site.insert(0, unknown * mislabeling);
        share.group = unknown * share.group.sqrt();
        share.estimate = share.estimate.clamp(0.0, 1.0);
        share.of_sampling += proportion_variance(share.estimate, self.rows);
        share
    }

    /// Gives how the mean of `values` over the group moves with the coefficients of one piece.
    fn gradient(&self, piece: &Piece, values: &[f64]) -> Vec<Local> {
        let (mut gradient, context) =
            (vec![Local::zeros(); values.len()], piece.context(&self.context));
        for ((cell, log_odds), q) in piece.cells.iter().zip(piece.natural.chunks(values.len())) {
            let (mean, weight) = (dot(q, values), cell.weight / self.weight);
            for (k, sum) in gradient.iter_mut().enumerate() {
                let context = context.get(k).copied().unwrap_or(0.0);
                *sum += weight
                    * q[k]
                    * (values[k] - mean)
                    * features(log_odds[k], cell.tier != Tier::Kept, context);
            }
        }
        gradient
    }

    /// It leaves out the pieces for which `probabilities` gives none.
    fn values_of_cells<'b>(
        &'b self,
        values: &[f64],
        probabilities: impl Fn(&'b Piece<'a>) -> Option<&'b Vec<f64>>,
    ) -> Vec<CellValue> {
        let mut all = Vec::new();
        for (piece, q) in self.pieces.iter().filter_map(|it| Some((it, probabilities(it)?))) {
            all.extend(piece.cells.cells.iter().zip(q.chunks(values.len())).map(|(cell, q)| {
                let ((mean, variance), weight) = (moments(q, values), cell.weight / self.weight);
                let squares = cell.squares / self.weight / self.weight;
                CellValue { weight, squares, mean: mean.clamp(1e-15, 1.0 - 1e-15), variance }
            }));
        }
        all
    }

    /// Gives the distribution of the mean, when an offset has a normal and a heavy-tailed part with these squared
    /// scales. The rows' own noise is that of the `unknown` part of them.
    fn over_offsets(
        &self,
        cells: &[CellValue],
        [light, heavy]: [f64; 2],
        mislabeling: f64,
        unknown: f64,
    ) -> Mixture {
        /// Continuity correction: a count is a whole number, so a normal curve around it needs more variance.
        const ROUNDING: f64 = 0.125;
        let below = NODES[1..].iter().rev().map(|node| (-1.0, node));
        let nodes = below.chain(NODES.iter().map(|node| (1.0, node))).map(
            |(sign, &[weight, normal, t])| {
                let offset = NODE_SHRINKAGE * (light * normal * normal + heavy * t * t).sqrt();
                let (odds, mut mean, mut noise) = ((sign * offset.min(30.0)).exp(), 0.0, 0.0);
                for cell in cells {
                    let scale = 1.0 / (cell.mean * odds + 1.0 - cell.mean);
                    mean += cell.weight * cell.mean * odds * scale;
                    noise += cell.squares * cell.variance * odds * scale * scale;
                }
                [weight, mean, noise]
            },
        );
        let nodes = Vec::from_iter(nodes);
        let component = |i: usize| {
            let (before, after) = (i.saturating_sub(1), (i + 1).min(nodes.len() - 1));
            let spacing = (nodes[after][1] - nodes[before][1]) / (after - before) as f64;
            let noise = (nodes[i][2] + ROUNDING / self.rows.powi(2)) / unknown.max(1e-9);
            Component::new(
                nodes[i][0],
                nodes[i][1],
                noise + (spacing / 2.0).powi(2) + mislabeling.powi(2),
            )
        };
        Mixture((0..nodes.len()).map(component).collect())
    }
}

/// A cell's part of the group's weight and of its square, and the mean and the variance of its rows' value.
struct CellValue {
    weight: f64,
    squares: f64,
    mean: f64,
    variance: f64,
}

/// Gives m for the group as a whole, from its rows that are not flagged.
fn context(pieces: &[Piece], classes: usize) -> Vec<f64> {
    let mut kept = Vec::new();
    for (piece, site) in pieces.iter().filter_map(|it| Some((it, it.site()?))) {
        let mut cells = Cells::new(classes);
        cells.extend(&piece.cells, [1.0, 0.0, 0.0]);
        kept.extend((!cells.cells.is_empty()).then_some((cells, site)));
    }
    let weight: f64 = kept.iter().map(|(cells, _)| cells.weight()).sum();
    let rows = weight * (weight / kept.iter().map(|(cells, _)| cells.squares()).sum::<f64>());
    let mut context = vec![0.0; classes];
    for (cells, site) in kept {
        let own = cells.weight();
        let mean = Vec::from_iter(cells.sum(&cells.log_odds).iter().map(|sum| sum / own));
        add_scaled(&mut context, own / weight, &site.context.of(&mean, rows));
    }
    context
}

/// Gives the pieces that have a fit their probabilities in a shifted group.
fn shift(pieces: &mut [Piece], classes: usize, watch: &dyn Watch) -> Result<Option<Shift>> {
    let parts = Vec::from_iter(pieces.iter().filter_map(|it| Some((&it.cells, it.site()?))));
    if parts.is_empty() {
        return Ok(None);
    }
    let mut fallback = vec![0.0; classes];
    for piece in pieces.iter().filter(|it| it.site().is_some()) {
        add_scaled(&mut fallback, 1.0, &piece.cells.sum(&piece.natural));
        piece.cells.iter().for_each(|(cell, log_odds)| fallback[winner(log_odds)] += cell.weight);
    }
    normalise(&mut fallback);
    let mut shift = Shift::new(&parts, &fallback, watch)?;
    let fitted = pieces.iter_mut().filter_map(|it| Some((it.site()?.context.damping(), it)));
    for ((damping, piece), shifted) in fitted.zip(std::mem::take(&mut shift.probabilities)) {
        let factors = Vec::from_iter(shift.ratios.iter().map(|ratio| ratio.powf(damping)));
        probabilities::tilt(&mut piece.natural, &factors);
        piece.shifted = Some(shifted);
    }
    Ok(Some(shift))
}

impl Share {
    /// Makes a rate that has no error but that of sampling.
    pub fn of_sample(estimate: f64, variance: f64) -> Self {
        let (mixture, site) = (Mixture::normal(estimate, variance), Vec::new());
        Self {
            estimate,
            mixture,
            rows: 0.0,
            of_rows: 0.0,
            of_sampling: variance,
            of_foreign: 0.0,
            group: 0.0,
            site,
        }
    }

    /// The posterior of the share among the group's own rows.
    pub fn among_rows(self) -> Posterior {
        Posterior::mixed(self.estimate, self.mixture)
    }

    /// The posterior of the rate behind them, of which they are a random sample. As in Agresti and
    /// Coull's interval, it leans toward a half where the rows are few.
    pub fn rate(self) -> Posterior {
        let (binomial, own) =
            (proportion_variance(self.estimate, self.rows), self.rows / (self.rows + 4.0));
        let widened = |it: &Component| {
            Component::new(it.weight, own * it.mean + (1.0 - own) / 2.0, it.variance() + binomial)
        };
        Posterior::mixed(self.estimate, Mixture(self.mixture.0.iter().map(widened).collect()))
    }
}

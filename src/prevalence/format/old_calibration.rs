//! The calibrations that releases 0.1.0 and 0.2.0 stored in manifests and sketches, as today's fits.

#![expect(dead_code, reason = "a field must be read to reach the next")]

use std::collections::BTreeMap;

use nalgebra::Matrix5;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::opinion::one_per_class;
use crate::prevalence::math::normalise;
use crate::prevalence::model::{
    self, Context, Fit, FlagOdds, Gaussian, HeldOut, Local, PriorChoice, UNVALIDATED,
};
use crate::prevalence::sketch::Scale;
use crate::{Error, Result};

/// A deviation of a group's error is this many times the scale of the t with the same 90% interval.
const DEVIATION_PER_SCALE: f64 = 1.2;

#[derive(Deserialize)]
pub struct Calibration {
    #[serde(deserialize_with = "one_per_class")]
    classes: Vec<Class>,
    /// It multiplied every log likelihood ratio, to which a class's offset was then added.
    slope: f64,
    drift: f64,
    groups: u32,
    natural: Option<Natural>,
    /// Whether the model was to meet other kinds of text than its held-out rows.
    new_domains: bool,
}

#[derive(Deserialize)]
struct Class {
    prior: f64,
    offset: f64,
    /// The standard error of the offset.
    doubt: f64,
    kept: u32,
    flagged: u32,
    hits: u32,
    false_hits: u32,
}

/// A natural group of two classes had the offset `intercept + damping ×` its apparent log-odds. Those followed
/// a Beta distribution of these pseudo-rows.
#[derive(Deserialize)]
pub struct Natural {
    shares: (f64, f64),
    intercept: f64,
    damping: f64,
}

/// A normal belief about a, b, c, e and d, in that order, for the second of two classes.
#[derive(Deserialize)]
pub struct Site {
    mean: [f64; 5],
    root: [[f64; 5]; 5],
    centre: f64,
    pseudo_rows: f64,
    context_within_site: f64,
    /// It was 1 once rows had been checked.
    sharpening: f64,
    log_drift: [f64; 2],
    share: f64,
    shifted: f64,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Flags {
    odds: [f64; 2],
    shape: f64,
    foreign: f64,
}

impl Site {
    pub fn is_measured(&self) -> bool {
        self.sharpening == 1.0
    }

    /// Each class gets half of a and of c, with opposite signs.
    pub fn coefficients(&self) -> Result<Gaussian> {
        const ORDER: [usize; 5] = [0, 2, 1, 3, 4];
        let root = Matrix5::from_fn(|i, j| self.root[ORDER[i]][j]);
        let precision = (root * root.transpose()).cholesky().map(|factor| factor.inverse());
        let precision =
            precision.ok_or_else(|| Error::malformed("site", "its covariance is singular"))?;
        let mean = Local::from_fn(|i, _| self.mean[ORDER[i]]);
        let scales = [-2.0, 2.0].map(|it| Local::new(it, it, 1.0, 1.0, 1.0));
        let block = |scale: &Local| precision.component_mul(&(scale * scale.transpose())) / 2.0;
        let means = scales.iter().map(|scale| mean.component_div(scale)).collect();
        Ok(Gaussian { means, blocks: scales.iter().map(block).collect() }.rounded())
    }

    pub fn fit(&self, flags: Flags) -> Result<Fit> {
        /// A labeled row tells about this much of the precision of a.
        const INFORMATION: f64 = 0.12;
        let coefficients = self.coefficients()?;
        Ok(Fit {
            context: Context::Centre(vec![0.0, self.centre as f32]),
            drift: (self.log_drift[0] + self.log_drift[1].powi(2)).exp().clamp(0.01, 10.0)
                / DEVIATION_PER_SCALE,
            shifted: self.shifted.min(0.99),
            flags: FlagOdds(flags.odds[0], flags.odds[1]),
            ..fit_of(
                &coefficients,
                &[1.0 - self.share, self.share],
                coefficients.blocks[1][0] / 2.0 / INFORMATION,
            )
        })
    }
}

/// Makes a fit to `labeled` rows without groups, which had these shares.
pub fn fit_of(coefficients: &Gaussian, shares: &[f64], labeled: f64) -> Fit {
    Fit {
        coefficients: coefficients.clone().rounded(),
        context: Context::UNMEASURED,
        drift: UNVALIDATED.drift,
        pooled: coefficients
            .means
            .iter()
            .map(|mean| std::array::from_fn(|i| mean[i] as f32))
            .collect(),
        shares: shares.iter().map(|&share| share as f32).collect(),
        shifted: 0.5,
        concentration: Fit::ROWS_OF_A_CLASS * shares.len() as f64,
        labeled,
        flags: UNVALIDATED.flags,
    }
}

impl Calibration {
    /// `site` is what `enn_calibrate` had learned of a site that was new to a model of two classes.
    pub fn convert(&self, site: Option<(&Site, Flags)>) -> Result<model::Calibration> {
        let each = |of: fn(&Class) -> f64| Vec::from_iter(self.classes.iter().map(of));
        let (slope, offsets) = match self.classes.len() {
            2 => (1.0, vec![0.0; 2]),
            _ => (self.slope, each(|it| it.offset)),
        };
        let scale = Scale { of_evidence: true, train_prior: each(|it| it.prior), slope, offsets };
        scale.validate()?;
        let counts = |&Class { kept, flagged, hits, false_hits, .. }: &Class| HeldOut {
            kept,
            flagged,
            hits,
            false_hits,
        };
        let prior = match (self.new_domains, self.classes.iter().any(|it| it.kept > 0)) {
            (_, false) => PriorChoice::Unvalidated,
            (false, true) => PriorChoice::OwnDomain,
            (true, true) => PriorChoice::General,
        };
        let fit = match site.filter(|(site, _)| site.is_measured()) {
            Some((site, flags)) => Some(site.fit(flags)?),
            None => (!self.new_domains).then(|| self.fit()),
        };
        let calibration = model::Calibration {
            scale,
            held_out: self.classes.iter().map(counts).collect(),
            has_groups: self.groups > 0 && !self.new_domains,
            prior,
            fit: fit.map(Box::new),
            used_rows: Vec::new(),
        };
        calibration.validate().map(|()| calibration)
    }

    fn fit(&self) -> Fit {
        let counts =
            Vec::from_iter(self.classes.iter().map(|it| [it.kept, it.flagged].map(f64::from)));
        let [kept, flagged] = [0, 1].map(|i| counts.iter().map(|it| it[i]).sum::<f64>());
        let mut shares = Vec::from_iter(counts.iter().map(|it| it[0] + 0.5));
        normalise(&mut shares);
        let (prior, classes) = (&UNVALIDATED, shares.len());
        let mean =
            Local::new(0.0, 0.0, self.slope, prior.flagged_slope[0] * self.slope, prior.context[0]);
        let of_slope = prior.slope[1] / (1.0 + kept / 20.0).sqrt();
        let deviations = Local::new(
            0.01,
            prior.flagged_offset,
            of_slope,
            prior.flagged_slope[1],
            prior.context[1],
        );
        let offset =
            |(it, share): (&Class, &f64)| it.offset - self.slope * it.prior.ln() + share.ln();
        let mut coefficients = Gaussian::independent(classes, mean, deviations)
            .shifted(&Vec::from_iter(self.classes.iter().zip(&shares).map(offset)))
            .widened(|class| self.classes[class].doubt.powi(2));
        // A class that is flagged more often than the others is commoner among the flagged rows.
        for ((mean, own), share) in coefficients.means.iter_mut().zip(&counts).zip(&shares) {
            mean[1] = ((own[1] + 10.0 * share) / (flagged + 10.0) / share).ln() / 2.0;
        }
        let mut fit = Fit {
            drift: self.drift.max(0.01) / DEVIATION_PER_SCALE,
            flags: prior.flags.after([kept, 0.75 * flagged, 0.25 * flagged]),
            ..fit_of(&coefficients, &shares, kept + flagged)
        };
        if let Some(Natural { shares: (first, second), intercept, damping }) = self.natural {
            let half = (intercept + (damping - 1.0) * (shares[1] / shares[0]).ln()) / 2.0;
            fit.coefficients = coefficients.shifted(&[-half, half]).rounded();
            (fit.context, fit.concentration, fit.shifted) =
                (Context::Damping(damping), first + second, prior.shifted);
        }
        fit
    }
}

/// Rewrites a manifest of format 1 or 2 with today's calibrations.
pub fn convert_manifest(json: &str) -> Result<String> {
    #[derive(Deserialize)]
    struct Old {
        calibration: Calibration,
        site: Option<NewSite>,
        before_update: Option<Calibration>,
    }
    #[derive(Deserialize)]
    struct NewSite {
        errors: Site,
        flags: Flags,
    }
    let malformed = |cause| Error::malformed("model manifest", cause);
    let Old { calibration, site, before_update } = serde_json::from_str(json).map_err(malformed)?;
    let converted = calibration.convert(site.as_ref().map(|it| (&it.errors, it.flags)))?;
    let original = before_update.as_ref().or(site.as_ref().map(|_| &calibration));
    let original = original.map(|it| it.convert(None)).transpose()?;
    let mut fields: BTreeMap<String, Box<RawValue>> =
        serde_json::from_str(json).map_err(malformed)?;
    fields.remove("site");
    for (name, value) in [("calibration", Some(converted)), ("before_update", original)] {
        fields.insert(name.to_owned(), to_raw_value(&value).map_err(malformed)?);
    }
    serde_json::to_string(&fields).map_err(malformed)
}

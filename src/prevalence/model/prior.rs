//! What to expect of a reader's errors before any row of a site is labeled.

use once_cell::sync::Lazy;
use serde::{Deserialize, Serialize};

use super::flags::FlagOdds;
use super::gaussian::{Gaussian, Local};
use super::probabilities;
use crate::Result;
use crate::prevalence::math::{add_scaled, check_range, normalise};
use crate::prevalence::sketch::{Cells, Scale, Totals};
use crate::support::watch::Watch;

/// Errors are in log-odds between two classes. The site's offset and a group's own error follow Student's t
/// with four degrees of freedom, and are given by their scales.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prior {
    /// The scale of a at the usual conflict, and how its logarithm grows with the conflict of the rows at hand.
    pub offset: f64,
    pub usual_conflict: f64,
    pub conflict_growth: f64,
    /// A label that was rare in training may be common here. Its a varies by this part of the logarithm of
    /// its rarity.
    pub rarity: f64,
    /// The deviation of c, and the means and deviations of b, e and d.
    pub flagged_offset: f64,
    pub slope: [f64; 2],
    pub flagged_slope: [f64; 2],
    pub context: [f64; 2],
    /// A site's shares are nearer to its count of labels than to its mean probabilities, since the doubtful
    /// rows of a good business are more often good. So a is centred where it gives the shares that the rows
    /// would, if their log-odds were this many times as large.
    pub sharpening: f64,
    /// A class that the reader chooses too often or too seldom at most sites, and the log-odds that make up for it.
    #[serde(default)]
    pub lean: Option<(usize, f64)>,
    /// The scale of a group's own error, u.
    pub drift: f64,
    /// The deviation of an even share that comes of confident mistakes, which no offset describes.
    pub mislabeling: f64,
    /// Once groups are labeled, the probability that a further one differs from them in its shares alone.
    pub shifted: f64,
    pub flags: FlagOdds,
}

/// The prior of a model that nothing has validated. It is set by
/// judgement, and `tests/prevalence/coverage.rs` checks it. Its sharpening makes it count labels.
pub const UNVALIDATED: Prior = Prior {
    offset: 0.6,
    usual_conflict: 0.2,
    conflict_growth: 1.2,
    rarity: 1.3,
    flagged_offset: 0.5,
    slope: [1.0, 0.4],
    flagged_slope: [-0.25, 0.2],
    context: [0.25, 0.25],
    sharpening: 30.0,
    lean: None,
    drift: 0.35,
    mislabeling: 0.04,
    shifted: 0.25,
    flags: FlagOdds(0.04, 0.02),
};

/// The prior from which validation starts. Its rows are like those of training, so less can be amiss.
const OWN_DOMAIN: Prior = Prior { conflict_growth: 0.0, rarity: 0.0, shifted: 0.3, ..UNVALIDATED };

/// `make bench BENCH=priors` fits and writes this file.
static GENERAL: Lazy<Prior> =
    Lazy::new(|| serde_json::from_str(include_str!("prior.json")).expect("a test reads it"));

/// A stored form names a prior of the release where it can, so that a better one reaches old sketches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PriorChoice {
    Unvalidated,
    OwnDomain,
    /// That of a reader of reviews which was validated, but on other sites than the user's.
    General,
    Own(Box<Prior>),
}

impl PriorChoice {
    pub fn get(&self) -> &Prior {
        match self {
            Self::Unvalidated => &UNVALIDATED,
            Self::OwnDomain => &OWN_DOMAIN,
            Self::General => &GENERAL,
            Self::Own(prior) => prior,
        }
    }
}

impl Prior {
    /// Gives the belief about the coefficients at a site with these cells. `read` are the totals of its rows
    /// that are not far past the flag. `prior_rows` keeps a few rows from deciding where a is centred.
    pub fn at(
        &self,
        scale: &Scale,
        cells: &Cells,
        read: &Totals,
        prior_rows: f64,
        watch: &dyn Watch,
    ) -> Result<Gaussian> {
        /// A class that never wins keeps this part of its mean probability, and half a row's.
        const UNSHARPENED: f64 = 0.05;
        let mean = Local::new(0.0, 0.0, self.slope[0], self.flagged_slope[0], self.context[0]);
        let lean = |class| self.lean.filter(|it| it.0 == class).map_or(0.0, |it| it.1);
        let leans = Vec::from_iter((0..cells.classes).map(lean));
        let [plain, sharpened] = [1.0, self.sharpening].map(|factor| {
            let of_class = |&lean: &f64| factor * (mean + Local::new(lean, 0.0, 0.0, 0.0, 0.0));
            probabilities::of_cells(&Vec::from_iter(leans.iter().map(of_class)), cells, &[])
        });
        let mut shares = cells.sum(&sharpened);
        add_scaled(&mut shares, UNSHARPENED + 0.5 / cells.effective_rows(), &cells.sum(&plain));
        normalise(&mut shares);
        let offsets = probabilities::offsets_for(cells, &plain, &shares, prior_rows, watch)?;

        let offset = self.offset * self.hardness(read);
        let deviations = Local::new(
            offset,
            self.flagged_offset,
            self.slope[1],
            self.flagged_slope[1],
            self.context[1],
        );
        // The further the count is from the probabilities, the less either can be trusted.
        let variance = |class: usize| {
            let rarity = (cells.classes as f64 * scale.train_prior[class]).ln().min(0.0);
            offsets[class].powi(2) / 2.0 + 2.0 * (self.rarity * rarity).powi(2)
        };
        Ok(Gaussian::independent(cells.classes, mean, deviations)
            .shifted(&leans)
            .shifted(&offsets)
            .widened(variance))
    }

    /// How many times the usual error to expect of these rows. A reader can be sure and wrong, so a lack of
    /// conflict narrows nothing.
    pub fn hardness(&self, read: &Totals) -> f64 {
        const USUAL_ROWS: f64 = 10.0;
        const MAX_HARDNESS: f64 = 3.0;
        let rows = read.effective_rows();
        let more = if read.rows == 0 { 0.0 } else { read.conflict() - self.usual_conflict };
        (self.conflict_growth * more * rows / (rows + USUAL_ROWS)).exp().clamp(1.0, MAX_HARDNESS)
    }

    pub fn validate(&self) -> Result<()> {
        for [mean, deviation] in [self.slope, self.flagged_slope, self.context] {
            check_range("a prior's mean", mean, -10.0..=10.0)?;
            check_range("a prior's deviation", deviation, 0.01..=10.0)?;
        }
        for scale in [self.offset, self.flagged_offset, self.drift] {
            check_range("a prior's scale", scale, 0.01..=10.0)?;
        }
        for share in [self.usual_conflict, self.mislabeling, self.shifted] {
            check_range("a prior's probability", share, 0.0..=0.99)?;
        }
        check_range("a prior's growth with conflict", self.conflict_growth, 0.0..=5.0)?;
        check_range("a prior's growth with rarity", self.rarity, 0.0..=2.0)?;
        check_range("a prior's sharpening", self.sharpening, 1.0..=100.0)?;
        check_range("a prior's lean", self.lean.map_or(0.0, |it| it.1), -10.0..=10.0)?;
        self.flags.validate()
    }
}

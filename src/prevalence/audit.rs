//! An audit: a table's opinions, of which a random sample has been checked by a person.
//!
//! An [`Audit`] gathers the rows, in bounded space and in any order. A [`FittedAudit`] has learned the model's
//! errors from them, and a sketch that it adjusts is corrected whenever it is read.

use super::model::{Adjustment, AuditedTable, Errors, LabeledTable, Scope, update, update_group};
use super::sketch::groups::Groups;
use super::sketch::sample::{CheckedRow, Sample};
use super::sketch::{CheckedTallies, Tier, Totals, Weight};
use super::versions::{Part, Sketch, describe};
use crate::opinion::{Fingerprint, Labels, Opinion};
use crate::support::error::{listed, quoted};
use crate::support::watch::Watch;
use crate::{Error, Result};

/// Equal sets of rows give equal audits, however they were split and ordered.
#[derive(Clone, Debug, PartialEq)]
pub struct Audit {
    /// All the rows, checked or not.
    pub(super) rows: Sketch,
    pub(super) groups: Groups,
    pub(super) sample: Sample,
    pub(super) checked: CheckedTallies,
}

pub struct FittedAudit {
    audit: Audit,
    adjustment: Adjustment,
    /// The sample, in the order of its groups.
    by_group: Vec<(CheckedRow, f64)>,
}

/// What the user says that a sketch is.
#[derive(Clone, Copy)]
pub enum Membership<'a> {
    Unstated,
    WholeTable,
    /// `None` names the rows that had no group.
    Group(Option<&'a str>),
}

fn key_of(group: Option<&str>) -> u64 {
    group.map_or(0, |name| u64::from_be_bytes(Fingerprint::of(name.as_bytes()).0))
}

impl Audit {
    /// Makes an audit of no rows. `empty` is a sketch of no rows, from the model to be audited.
    pub fn new(empty: Sketch) -> Self {
        let (groups, sample, checked) = Default::default();
        Self { rows: empty, groups, sample, checked }
    }

    pub fn rows(&self) -> &Sketch {
        &self.rows
    }

    /// Whether it can take the opinion. If not, merge an empty audit of the opinion's version first.
    pub fn knows(&self, opinion: &Opinion) -> bool {
        self.rows.place_of(opinion.origin()).is_ok()
    }

    /// Adds a row. `checked` is its true label, if someone has checked it.
    pub fn add(
        &mut self,
        opinion: &Opinion,
        checked: Option<&str>,
        group: Option<&str>,
        weight: Weight,
    ) -> Result<()> {
        let class = checked.map(|label| self.rows.class_of(Some(label))).transpose()?;
        self.rows.add(opinion, weight)?;
        let (alpha, is_flagged, group) =
            (opinion.dirichlet().alpha(), opinion.is_ood(), key_of(group));
        let log_odds =
            (!is_flagged).then(|| self.rows.parts()[0].calibration.scale.log_odds(alpha));
        self.groups.add(group, log_odds.as_deref(), alpha.len());
        if let Some(class) = class {
            self.checked.add(alpha, weight, class);
            self.sample.add(CheckedRow::new(alpha, is_flagged, class, group, weight), 1);
        }
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let (own, more) = (&self.rows.parts()[0], &other.rows.parts()[0]);
        if self.rows.labels() == other.rows.labels() && !own.has_the_weights_of(more) {
            let hint = format!(
                "Audit each version by itself, or score all the rows with {}.",
                call_of(more)
            );
            let (own, more) = (describe(own.origin.as_ref()), describe(more.origin.as_ref()));
            let problem = format!("an audit cannot mix {own} with {more}, which has other weights");
            return Err(Error::unsuitable(problem, hint));
        }
        self.rows.merge(&other.rows)?;
        self.groups.merge(&other.groups, self.rows.labels().len());
        self.sample.merge(&other.sample);
        self.checked.merge(&other.checked, self.rows.labels().len());
        Ok(())
    }

    /// Refuses checked rows that are clearly not a random sample of the table's.
    pub fn require_random_sample(&self) -> Result<()> {
        require_sample_of(&self.rows, &self.checked.totals(self.rows.labels().len())[0])
    }

    /// Fits the model's errors to the checked rows.
    pub fn fit(self, watch: &dyn Watch) -> Result<FittedAudit> {
        let [checked, members] = self.checked.totals(self.rows.labels().len());
        if checked.rows == 0 {
            let hint = "Give a random sample of the rows their true labels.";
            return Err(Error::unsuitable("the audit has no checked row", hint));
        }
        require_sample_of(&self.rows, &checked)?;
        let parts = self.rows.parts();
        // The versions have the same weights, so any of their beliefs is one about all the rows.
        let start = &parts.iter().max_by_key(|part| part.count()).unwrap_or(&parts[0]).calibration;
        let parts = parts.iter().map(|part| (&part.rows, &part.calibration.scale)).collect();
        let table = LabeledTable { parts, groups: &self.groups, sample: &self.sample };
        let found = update(start.prior.get(), start.fit_before(&self.sample), &table, watch)?;
        let (rows, coefficients, predicted) =
            (self.rows.totals(&Tier::ALL), found.table, found.predicted);
        let table = AuditedTable { rows, checked, members, coefficients, predicted };
        let mut by_group =
            Vec::from_iter(self.sample.rows().map(|(row, times)| (row.clone(), times)));
        by_group.sort_by_key(|(row, _)| row.group);
        let adjustment = Adjustment { site: found.site, table, scope: Scope::Unstated };
        Ok(FittedAudit { audit: self, adjustment, by_group })
    }

    /// About how much memory it takes.
    #[cfg(feature = "pg")]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.rows.heap_bytes()
            + self.groups.heap_bytes(self.rows.labels().len())
            + self.sample.heap_bytes()
    }
}

impl FittedAudit {
    /// Gives the sketch as the audit corrects it.
    pub fn adjust(
        &self,
        mut sketch: Sketch,
        membership: Membership,
        watch: &dyn Watch,
    ) -> Result<Sketch> {
        self.accept(&sketch)?;
        let table = &self.adjustment.table;
        let scope = match membership {
            Membership::Unstated => Scope::Unstated,
            Membership::WholeTable if table.has_unchecked_rows() => Scope::WholeTable,
            Membership::WholeTable => {
                require_sample_of(&sketch, &table.checked).map(|()| Scope::WholeTable)?
            }
            Membership::Group(name) => self.group(&sketch, key_of(name), watch)?,
        };
        let adjustment = Adjustment { scope, ..self.adjustment.clone() };
        adjustment.validate(sketch.labels().len())?;
        sketch.adjustment = Some(Box::new(adjustment));
        Ok(sketch)
    }

    /// Refuses rows whose errors may not be those that the audit saw.
    fn accept(&self, sketch: &Sketch) -> Result<()> {
        let audited = &self.audit.rows;
        if sketch.adjustment.is_some() {
            let hint =
                "Adjust the original sketch. To use two audits, merge them with enn_audit().";
            return Err(Error::unsuitable("the sketch has already been adjusted", hint));
        }
        if audited.labels() != sketch.labels() {
            let [own, other] = [audited, sketch].map(|it| listed(it.labels()));
            let problem = format!("the audit has the labels {own}, and the sketch {other}");
            return Err(Error::unsuitable(
                problem,
                "Audit the opinions that the sketch was made from.",
            ));
        }
        audited.require_theme_of(sketch)?;
        let is_other = |part: &&Part| !audited.parts().iter().any(|it| it.has_the_weights_of(part));
        sketch.parts().iter().find(is_other).map_or(Ok(()), |part| {
            let (own, other) = (audited.owner(), describe(part.origin.as_ref()));
            Err(Error::unsuitable(
                format!("the audit is of {own}, and the sketch of {other}, which has other weights"),
                format!("The checked labels still hold. Make the audit again with enn_audit({}, checked).", call_of(part)),
            ))
        })
    }

    fn group(&self, sketch: &Sketch, key: u64, watch: &dyn Watch) -> Result<Scope> {
        let Adjustment { site, table, .. } = &self.adjustment;
        let from = self.by_group.partition_point(|(row, _)| row.group < key);
        let checked = self.by_group[from..].iter().take_while(|(row, _)| row.group == key);
        let (checked, rows) =
            (checked.map(|(row, times)| (row, *times)), sketch.totals(&Tier::ALL));
        let count: f64 = checked.clone().map(|(_, times)| times).sum();
        if count == 0.0 || sketch.rows() == 0 || table.is(&rows) {
            return Ok(Scope::Unstated);
        }
        let part =
            checked.clone().map(|(row, times)| times * row.weight.get()).sum::<f64>() / rows.weight;
        let (coefficients, mut known) =
            update_group(site, &sketch.sources(Some(Errors::OfSite(site))), checked, watch)?;
        let is_weighted = |of: &Totals| of.weight != of.rows as f64;
        let is_whole = self.audit.groups.of(key).is_some_and(|sums| sums.0 == rows.rows)
            && is_weighted(&rows) == is_weighted(&table.rows);
        known.part = if count == rows.rows as f64 { 1.0 } else { part };
        Ok(Scope::Group { coefficients, known: (is_whole && known.part <= 1.0).then_some(known) })
    }
}

/// The SQL that scores a text as this part's rows were scored.
fn call_of(part: &Part) -> String {
    let Some(origin) = &part.origin else { return "enn_opinion_from_alpha(alpha)".to_owned() };
    let name = origin.model().replace('\'', "''").replace(char::is_control, " ");
    match origin.question().map(|it| it.theme()) {
        None => format!("enn_opinion(text, '{name}', {})", origin.version()),
        Some(Some(_)) => format!("the op of enn_themes(text, themes, '{name}')"),
        Some(None) => format!("enn_classify(text, labels, '{name}')"),
    }
}

/// Refuses `checked` rows that chance would hardly draw from the `table`. A person may skip flagged rows.
pub(super) fn require_sample_of(table: &Sketch, checked: &Totals) -> Result<()> {
    let mut first = None;
    for tiers in [&Tier::ALL[..], &[Tier::Kept, Tier::Near], &[Tier::Kept]] {
        let rows = table.totals(tiers);
        if rows.rows > 0 {
            let Some(difference) = difference(&rows, checked, table.labels()) else {
                return Ok(());
            };
            first = first.or(Some(difference));
        }
    }
    first.map_or(Ok(()), |difference| {
        Err(Error::unsuitable(
            format!("the {} checked rows are not a random sample of the table: {difference}", checked.rows),
            "Check rows that chance has picked, as with ORDER BY random() LIMIT 100. Rows that were picked by \
             eye or by enn_suggest() can train a model, but cannot audit it.",
        ))
    })
}

/// Describes a mean that differs too much, if there is one. By Chernoff's bound, a random sample has such a mean
/// in less than one case of ten thousand.
fn difference(rows: &Totals, checked: &Totals, labels: &Labels) -> Option<String> {
    let limit = (1e4 * (4 * labels.len() + 2) as f64).ln() / checked.effective_rows();
    let differs = |[own, all]: [f64; 2]| {
        let [own, all] = [own, all].map(|mean| mean.clamp(1e-9, 1.0 - 1e-9));
        own * (own / all).ln() + (1.0 - own) * ((1.0 - own) / (1.0 - all)).ln() > limit
    };
    let report = |what: String, means: [f64; 2]| {
        differs(means).then(|| {
            format!("{what} is {:.2} among them, and {:.2} in the table", means[0], means[1])
        })
    };
    let of_label = |(class, label): (usize, &String)| {
        let means = |of: fn(&Totals) -> &[f64]| [checked, rows].map(|it| of(it)[class] / it.weight);
        report(format!("the share that the model labels {}", quoted(label)), means(|it| &it.wins))
            .or_else(|| {
                report(
                    format!("the mean probability of {}", quoted(label)),
                    means(|it| &it.expected),
                )
            })
    };
    let of_doubt = || report("the model's doubt".to_owned(), [checked, rows].map(Totals::conflict));
    (checked.rows > 0)
        .then(|| labels.iter().enumerate().find_map(of_label).or_else(of_doubt))
        .flatten()
}

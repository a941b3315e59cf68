//! What an audit has learned, in the form that an adjusted sketch carries.

use serde::{Deserialize, Serialize};

use super::fit::Fit;
use super::gaussian::Gaussian;
use super::predict::{Errors, Known};
use crate::Result;
use crate::prevalence::math::check_range;
use crate::prevalence::sketch::Totals;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Adjustment {
    pub site: Fit,
    pub table: AuditedTable,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditedTable {
    /// The totals of all the rows, of the checked ones, and of those by their true classes.
    pub rows: Totals,
    pub checked: Totals,
    pub members: Totals,
    pub coefficients: Gaussian,
    /// The shares that the coefficients give the checked rows.
    #[serde(deserialize_with = "crate::opinion::one_per_class")]
    pub predicted: Vec<f64>,
}

/// What the user said that the sketch is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Scope {
    Unstated,
    WholeTable,
    /// A group that has checked rows. They are known if the sketch is exactly that group.
    Group {
        coefficients: Gaussian,
        known: Option<Known>,
    },
}

impl AuditedTable {
    /// Whether the audit was given more than its checked rows.
    pub fn has_unchecked_rows(&self) -> bool {
        self.rows.rows > self.checked.rows
    }

    /// Whether a sketch with these totals is exactly the table, or exactly its unchecked rows.
    pub fn is(&self, rows: &Totals) -> bool {
        rows.are_of_the_rows_of(&self.rows)
            || rows.clone().plus(&self.checked).are_of_the_rows_of(&self.rows)
    }
}

impl Adjustment {
    /// Says what is known of a sketch whose rows, flagged or not, have these totals.
    pub fn errors(&self, rows: &Totals) -> (Errors<'_>, Option<Known>) {
        let Self { site, table, scope } = self;
        let is_table = table.is(rows);
        match scope {
            Scope::Group { coefficients, known } => {
                return (
                    Errors::OfTheseRows { site, coefficients, is_group: true, drift: 0.0 },
                    known.clone(),
                );
            }
            Scope::Unstated if !is_table => return (Errors::OfSite(site), None),
            _ => {}
        }
        // Rows that have come or gone since the audit have an error of their own.
        let sizes = [table.rows.rows, rows.rows].map(|it| it as f64);
        let changed = 1.0 - sizes[0].min(sizes[1]) / sizes[0].max(sizes[1]);
        let drift =
            if is_table || !table.has_unchecked_rows() { 0.0 } else { changed * site.drift };
        let evenness = |of: &Totals| of.effective_rows() / of.rows as f64;
        let is_weighted_alike = (evenness(rows) / evenness(&table.rows) - 1.0).abs() < 0.05;
        let known = (sizes[1] >= sizes[0] && is_weighted_alike).then(|| Known {
            part: table.checked.weight / table.rows.weight * sizes[0] / sizes[1],
            shares: table.members.wins.iter().map(|it| it / table.members.weight).collect(),
            predicted: table.predicted.clone(),
        });
        (
            Errors::OfTheseRows { site, coefficients: &table.coefficients, is_group: false, drift },
            known,
        )
    }

    pub fn is_of_the_audit_of(&self, other: &Self) -> bool {
        self.site == other.site && self.table == other.table
    }

    /// Checks an adjustment that came from outside.
    pub fn validate(&self, classes: usize) -> Result<()> {
        let shares = |shares: &[f64]| {
            check_range(
                "a number of shares",
                shares.len() as f64,
                classes as f64..=classes as f64,
            )?;
            shares.iter().try_for_each(|&share| check_range("a share", share, 0.0..=1.001))
        };
        let AuditedTable { rows, checked, members, coefficients, predicted } = &self.table;
        [rows, checked, members].iter().try_for_each(|totals| totals.validate(classes))?;
        self.site.validate(classes)?;
        coefficients.validate(classes)?;
        shares(predicted)?;
        if let Scope::Group { coefficients, known } = &self.scope {
            coefficients.validate(classes)?;
            for known in known.iter() {
                check_range("the part of a group that is checked", known.part, 0.0..=1.0)?;
                shares(&known.shares).and_then(|()| shares(&known.predicted))?;
            }
        }
        Ok(())
    }
}

//! `enn_evaluate`.

use pgrx::pg_sys::Oid;

use crate::error::{quoted, within_limit};
use crate::memory;
use crate::metrics::Evaluation;
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::scorer;
use crate::pg::server::call::export;
use crate::pg::server::rows::Table;
use crate::pg::tables::{Labeled, Outliers};
use crate::train::MAX_ROWS;

export!(enn_evaluate);

fn enn_evaluate(
    model: Option<String>,
    labeled: Oid,
    outliers: Option<Oid>,
    text_column: String,
    label_column: String,
    version: Option<i32>,
) -> Result<Table<(&'static str, f64)>> {
    let version = Version::resolve(model.as_deref(), version)?;
    let labeled = Labeled::open(labeled, &text_column, &label_column, None)?;
    let outliers = outliers.map(|table| Outliers::open(table, &text_column)).transpose()?;

    let (labels, owner) =
        (&version.manifest.labels, format!("model {}", quoted(version.origin.model())));
    let mut evaluation = Evaluation::new(labels.len(), version.manifest.basis());
    // Each row's score is kept in a list that doubles as it grows, and is copied to be ranked.
    let (mut labeled_rows, mut outlier_rows) = (0, 0);
    let count = |what: &str, total: &mut usize, more: usize| {
        *total += more;
        within_limit(what, *total, MAX_ROWS)?;
        memory::require("rank the rows", 24 * *total)
    };
    labeled.read(|rows| {
        count("the number of labeled rows", &mut labeled_rows, rows.len())?;
        let texts: Vec<_> = rows.iter().map(|row| &row.text).collect();
        for (row, opinion) in rows.iter().zip(scorer::opinions(&version, &texts)?) {
            evaluation.add(opinion.dirichlet(), labels.class_of(&row.label, &owner)?);
        }
        Ok(())
    })?;
    if let Some(outliers) = outliers {
        outliers.read(|texts| {
            count("the number of outlier rows", &mut outlier_rows, texts.len())?;
            let opinions = scorer::opinions(&version, &texts)?;
            opinions.iter().for_each(|opinion| evaluation.add_outlier(opinion.dirichlet()));
            Ok(())
        })?;
    }
    Ok(Table(evaluation.report()?.rows()))
}

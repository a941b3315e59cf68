//! `enn_evaluate`.

use pgrx::pg_sys::Oid;

use crate::error::quoted;
use crate::metrics::Evaluation;
use crate::pg::catalog::Version;
use crate::pg::engine;
use crate::pg::error::Result;
use crate::pg::server::call::export;
use crate::pg::server::rows::Table;
use crate::pg::tables::{Labeled, Outliers};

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
    labeled.read(|rows| {
        let texts: Vec<_> = rows.iter().map(|row| &row.text).collect();
        for (row, opinion) in rows.iter().zip(engine::opinions(&version, &texts)?) {
            evaluation.add(opinion.dirichlet(), labels.class_of(&row.label, &owner)?);
        }
        Ok(())
    })?;
    if let Some(outliers) = outliers {
        outliers.read(|texts| {
            let opinions = engine::opinions(&version, &texts)?;
            opinions.iter().for_each(|opinion| evaluation.add_outlier(opinion.dirichlet()));
            Ok(())
        })?;
    }
    Ok(Table(evaluation.report()?.rows()))
}

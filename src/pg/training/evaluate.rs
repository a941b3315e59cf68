//! `enn_evaluate`, `enn_report` and `enn_thresholds`. Each takes texts or stored opinions.

use pgrx::pg_sys::Oid;

use crate::metrics::{ClassReport, Confusion, Evaluation, Measure, Threshold};
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::judged;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::export;
use crate::pg::server::rows::Table;
use crate::pg::tables::{Labeled, Outliers};
use crate::support::error::within_limit;
use crate::support::memory;
use crate::train::MAX_ROWS;

export!(enn_evaluate, enn_report, enn_thresholds);

fn enn_evaluate(
    model: Option<String>,
    labeled: Oid,
    outliers: Option<Oid>,
    text_column: String,
    label_column: String,
    version: Option<i32>,
) -> Result<Table<(String, f64)>> {
    let version = Version::resolve(model.as_deref(), version)?;
    let labeled = Labeled::open_maybe_scored(labeled, &text_column, &label_column, None)?;
    let outliers =
        outliers.map(|table| Outliers::open_maybe_scored(table, &text_column)).transpose()?;

    let mut evaluation = Evaluation::new(version.manifest.labels.len(), version.manifest.basis());
    // Each row's outcome is kept in a list that doubles as it grows, and is copied to be ranked.
    let (mut labeled_rows, mut outlier_rows) = (0, 0);
    let count = |what: &str, total: &mut usize, more: usize| {
        *total += more;
        within_limit(what, *total, MAX_ROWS)?;
        memory::require("rank the rows", 64 * *total)
    };
    judged::read(&labeled, &version, |rows| {
        count("the number of labeled rows", &mut labeled_rows, rows.len())?;
        rows.iter().for_each(|row| evaluation.add(&row.dirichlet, row.class));
        Ok(())
    })?;
    if let Some(outliers) = outliers {
        outliers.read(|texts| {
            count("the number of outlier rows", &mut outlier_rows, texts.len())?;
            let texts = Vec::from_iter(texts.iter().map(String::as_str));
            let opinions = judged::opinions(&texts, outliers.is_scored, &version)?;
            opinions.iter().for_each(|opinion| evaluation.add_outlier(opinion.dirichlet()));
            Ok(())
        })?;
    }
    Ok(Table(Measure::named(&evaluation.measures(&Interrupts)?)))
}

fn confusion(
    version: &Version,
    labeled: Oid,
    text_column: &str,
    label_column: &str,
) -> Result<Confusion> {
    let mut confusion = Confusion::new(version.manifest.labels.len());
    judged::read(
        &Labeled::open_maybe_scored(labeled, text_column, label_column, None)?,
        version,
        |rows| {
            rows.iter().for_each(|row| confusion.add(&row.dirichlet, row.ood, row.class));
            Ok(())
        },
    )?;
    if confusion.rows() == 0 {
        Err(Evaluation::no_rows())?;
    }
    Ok(confusion)
}

type Share = Option<f64>;
type ReportRow = (String, i64, Share, Share, Share, Share, Option<String>);

fn enn_report(
    model: Option<String>,
    labeled: Oid,
    text_column: String,
    label_column: String,
    version: Option<i32>,
) -> Result<Table<ReportRow>> {
    let version = Version::resolve(model.as_deref(), version)?;
    let (labels, confusion) =
        (&version.manifest.labels, confusion(&version, labeled, &text_column, &label_column)?);
    let row = |(label, report): (&String, ClassReport)| {
        let ClassReport { rows, precision, recall, f1, flagged, confused_with } = report;
        (
            label.clone(),
            rows as i64,
            precision,
            recall,
            f1,
            flagged,
            confused_with.map(|class| labels[class].clone()),
        )
    };
    Ok(Table(labels.iter().zip(confusion.by_class()).map(row).collect()))
}

fn enn_thresholds(
    model: Option<String>,
    labeled: Oid,
    text_column: String,
    label_column: String,
    version: Option<i32>,
) -> Result<Table<(f64, Share, Share)>> {
    let confusion = confusion(
        &*Version::resolve(model.as_deref(), version)?,
        labeled,
        &text_column,
        &label_column,
    )?;
    let row = |Threshold { probability, share_kept, accuracy }| (probability, share_kept, accuracy);
    Ok(Table(confusion.by_threshold().map(row).collect()))
}

//! `enn_evaluate`, `enn_report` and `enn_thresholds`. Each takes texts or stored opinions.

use pgrx::pg_sys::Oid;

use super::themes::refuse_outliers;
use crate::metrics::{ClassReport, Confusion, Evaluation, Measure, ThemeEvaluation, Threshold};
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::judged;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::export;
use crate::pg::server::rows::Table;
use crate::pg::tables::{Labeled, Outliers, Themed};
use crate::support::error::within_limit;
use crate::support::memory;
use crate::themes::Themes;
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
    if version.manifest.themes.is_some() {
        refuse_outliers(outliers)?;
        return evaluate_themes(
            &version,
            &Themed::open(labeled, &text_column, &label_column, None)?,
        );
    }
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

/// The usual metrics take each row's opinion of each theme as a row.
fn evaluate_themes(version: &Version, labeled: &Themed) -> Result<Table<(String, f64)>> {
    let (themes, classes) = (judged::themes_of(labeled, version)?, version.manifest.labels.len());
    let mut pooled = Evaluation::new(classes, version.manifest.basis());
    let mut by_theme = ThemeEvaluation::new(themes.len(), classes);
    judged::read_themes(labeled, version, &themes, |theme, opinion, class| {
        pooled.add(opinion.dirichlet(), class);
        by_theme.add(theme, opinion.dirichlet(), class);
    })?;
    Ok(Table(Measure::named(&[pooled.measures(&Interrupts)?, by_theme.measures()].concat())))
}

/// Counts a model of themes' answers, for each theme apart or for all together.
fn confusions_of_themes(
    version: &Version,
    labeled: &Themed,
    are_apart: bool,
) -> Result<(Themes, Vec<Confusion>)> {
    let themes = judged::themes_of(labeled, version)?;
    let count = if are_apart { themes.len() } else { 1 };
    let mut all = Vec::from_iter((0..count).map(|_| Confusion::new(version.manifest.labels.len())));
    judged::read_themes(labeled, version, &themes, |theme, opinion, class| {
        all[theme % count].add(opinion.dirichlet(), opinion.is_ood(), class);
    })?;
    if all[0].rows() == 0 {
        Err(Evaluation::no_rows())?;
    }
    Ok((themes, all))
}

fn confusion(
    version: &Version,
    labeled: Oid,
    text_column: &str,
    label_column: &str,
) -> Result<Confusion> {
    if version.manifest.themes.is_some() {
        let labeled = Themed::open(labeled, text_column, label_column, None)?;
        return Ok(confusions_of_themes(version, &labeled, false)?.1.remove(0));
    }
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
    let labels = &version.manifest.labels;
    let row = |(label, report): (String, ClassReport)| {
        let ClassReport { rows, precision, recall, f1, flagged, confused_with } = report;
        (
            label,
            rows as i64,
            precision,
            recall,
            f1,
            flagged,
            confused_with.map(|class| labels[class].clone()),
        )
    };
    if version.manifest.themes.is_none() {
        let confusion = confusion(&version, labeled, &text_column, &label_column)?;
        return Ok(Table(labels.iter().cloned().zip(confusion.by_class()).map(row).collect()));
    }
    let labeled = Themed::open(labeled, &text_column, &label_column, None)?;
    let ((themes, confusions), mut rows) =
        (confusions_of_themes(&version, &labeled, true)?, Vec::new());
    for (theme, confusion) in themes.iter().zip(confusions) {
        let names = labels.iter().map(|label| format!("{}: {label}", theme.name));
        rows.extend(names.zip(confusion.by_class()).map(row));
    }
    Ok(Table(rows))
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

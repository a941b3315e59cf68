//! The model that a column already has, for a job that names none.

use super::target::{FAMILY, Target};
use super::watch::Listed;
use crate::pg::catalog;
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::value::{Borrowed, Bytea};
use crate::pg::server::{spi, text};
use crate::pg::settings;
use crate::support::error::{listed, quoted};

/// The model that the column's watch or triggers name, or else the one that made its opinions, or else
/// `enn.model`. To guess between two would overwrite the opinions of one.
pub fn of(target: &Target, opinion_column: &str) -> Result<String> {
    let mut models = Vec::from_iter(
        scoring_triggers(target, opinion_column)?.into_iter().filter_map(|it| it.model),
    );
    models.extend(watched_models(target, opinion_column)?);
    models.sort();
    models.dedup();
    let evidence = if models.is_empty() {
        models = makers(target)?;
        "holds opinions of"
    } else {
        "has triggers or watches that score with"
    };
    if models.len() > 1 {
        let (column, table) = (quoted(opinion_column), &target.name);
        let message =
            format!("column {column} of {table} {evidence} the models {}", listed(&models));
        return Err(Error::new(Code::ERRCODE_AMBIGUOUS_PARAMETER, message)
            .with_hint("Name the one that it should have, in the argument model."));
    }
    Ok(models.pop().unwrap_or_else(settings::model))
}

pub fn watched_models(target: &Target, opinion_column: &str) -> Result<Vec<String>> {
    let watches = Listed::of_column(target.oid, opinion_column)?;
    Ok(watches.into_iter().filter_map(|watch| watch.model).collect())
}

pub struct ScoringTrigger {
    pub model: Option<String>,
}

/// Lists the triggers `enn_score` and `enn_score_missing` that write this column.
pub fn scoring_triggers(target: &Target, opinion_column: &str) -> Result<Vec<ScoringTrigger>> {
    let sql = format!(
        "{FAMILY} SELECT tgargs FROM family JOIN pg_trigger ON tgrelid = family.oid
         JOIN pg_proc AS p ON p.oid = tgfoid
         WHERE probin = '$libdir/pg_enn' AND prosrc IN ('enn_score', 'enn_score_missing')"
    );
    let triggers = catalog::execute(&sql, &[&target.oid], |row| {
        // Each argument ends in a zero byte.
        let arguments = row.get::<Borrowed<Bytea>>(0)?.read(|bytes| {
            let ended = bytes.split_inclusive(|&byte| byte == 0);
            Vec::from_iter(ended.map(|it| text::from_server(&it[..it.len() - 1])))
        });
        let is_ours = arguments.get(1).is_some_and(|column| column == opinion_column);
        Ok(is_ours.then(|| ScoringTrigger { model: arguments.get(2).cloned() }))
    })?;
    Ok(triggers.into_iter().flatten().collect())
}

/// Finds two of the models that made the column's opinions, if there are so many.
fn makers(target: &Target) -> Result<Vec<String>> {
    let schema =
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_enn'";
    let schema = catalog::execute(schema, &[], |row| row.get::<String>(0))?.concat();
    let column = format!("t.{}", target.opinion);
    let each = if target.is_array { format!("pg_catalog.unnest({column})") } else { column };
    let maker = format!("{schema}.enn_model(opinion::{schema}.opinion)");
    let find = format!(
        "SELECT {maker} FROM (SELECT {each} AS opinion FROM {} AS t) AS opinions
         WHERE {maker} OPERATOR(pg_catalog.<>) $1 LIMIT 1",
        target.name
    );
    let other_than = |model: &str| spi::execute(&find, &[&model], |row| row.get::<String>(0));
    // No model has the empty name.
    let mut models = other_than("")?;
    if let Some(first) = models.first() {
        models.extend(other_than(first)?);
    }
    Ok(models)
}

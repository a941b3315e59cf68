//! What the catalog remembers of the run that trained a version's weights.

use serde_json::Value;

use crate::model::Manifest;
use crate::pg::catalog::{self, Version};
use crate::pg::error::Result;
use crate::pg::server::text::Bounded;
use crate::train::TrainingRecord;

type Stored = Bounded<{ Manifest::MAX_BYTES }>;

pub fn keep(model: &str, version: i32, record: &TrainingRecord) -> Result<()> {
    let sql = "UPDATE enn.version_entry SET training_record = $3 WHERE (model, version) = ($1, $2)";
    catalog::change(sql, &[&model, &version, &record.to_json()]).map(drop)
}

pub fn of(version: &Version) -> Result<TrainingRecord> {
    let own = catalog::execute(
        "SELECT training_record FROM enn.version_entry
         WHERE (model, version) = ($1, $2) AND training_record IS NOT NULL",
        &[&version.origin.model(), &version.origin.version()],
        |row| Ok(TrainingRecord::from_json(&row.get::<Stored>(0)?.0)?),
    )?;
    own.into_iter().next().map_or_else(|| of_the_run_behind(&version.manifest), Ok)
}

/// Earlier releases kept no record, and an import brings none. The run that made the same files may be
/// in the catalog all the same, under any name, and may have been dropped.
fn of_the_run_behind(manifest: &Manifest) -> Result<TrainingRecord> {
    let hashes = Vec::from_iter(manifest.files.values().map(|file| file.sha256.to_string()));
    let found = catalog::execute(
        "SELECT training_record, manifest, options, metrics FROM enn.version_entry
         WHERE source ~ '^(trained on|taught by) '
           AND (SELECT bool_and(strpos(manifest, hash) > 0) FROM unnest($1) AS hash)
         ORDER BY created_at DESC LIMIT 1",
        &[&hashes],
        |row| {
            if let Some(Bounded(json)) = row.optional::<Stored>(0)? {
                return Ok(TrainingRecord::from_json(&json)?);
            }
            let trained = Manifest::from_json(&row.get::<Stored>(1)?.0)?;
            Ok(TrainingRecord::of_earlier_release(
                &trained,
                &row.get::<Value>(2)?,
                &row.get::<Value>(3)?,
            ))
        },
    )?;
    Ok(found.into_iter().next().unwrap_or_else(|| TrainingRecord::of_foreign(manifest)))
}

/// Finds the option `keep_versions` of the model's last run that had it.
pub fn versions_to_keep(model: &str) -> Result<Option<usize>> {
    let kept = catalog::execute(
        "SELECT (options ->> 'keep_versions')::integer FROM enn.version_entry
         WHERE model = $1 AND options ->> 'keep_versions' IS NOT NULL ORDER BY version DESC LIMIT 1",
        &[&model],
        |row| row.get::<i32>(0),
    )?;
    Ok(kept.first().map(|&it| it as usize))
}

//! `enn_suggest`.

use pgrx::pg_sys::Oid;

use crate::opinion::Opinion;
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::scorer;
use crate::pg::scorer::themes::{Asked, Names};
use crate::pg::server::call::export;
use crate::pg::server::rows::Table;
use crate::pg::tables::Unlabeled;
use crate::train::{Reason, Suggester, Suggestion};

export!(enn_suggest);

type Row = (Option<String>, String, Opinion, &'static str);

/// Gives each text's opinion, or for a model of themes the one with the most conflict.
fn least_sure(version: &Version, texts: &[&String]) -> Result<Vec<Opinion>> {
    if version.manifest.themes.is_none() {
        return scorer::opinions(version, texts);
    }
    let all = Asked::of(version, Names::Own)?.opinions(version, texts)?.into_iter();
    let by_conflict = |a: &Opinion, b: &Opinion| {
        a.dirichlet().dissonance().total_cmp(&b.dirichlet().dissonance())
    };
    Ok(all.filter_map(|own| own.into_iter().max_by(by_conflict)).collect())
}

fn enn_suggest(
    model: Option<String>,
    unlabeled: Oid,
    wanted: i32,
    text_column: String,
    key_column: Option<String>,
    labeled: Option<Oid>,
) -> Result<Table<Row>> {
    let _release = crate::support::os::ReleaseMemory;
    let (version, mut suggester) =
        (Version::resolve(model.as_deref(), None)?, Suggester::new(wanted)?);
    let unlabeled = Unlabeled::open(unlabeled, &text_column, key_column.as_deref())?;
    if let Some(labeled) = labeled {
        Unlabeled::open(labeled, &text_column, None)?
            .read(|rows| Ok(rows.iter().try_for_each(|(_, text)| suggester.exclude(text))?))?;
    }
    unlabeled.read(|mut rows| {
        rows.retain(|(_, text)| suggester.considers(text));
        let opinions = least_sure(&version, &Vec::from_iter(rows.iter().map(|(_, text)| text)))?;
        let mut scored = rows.into_iter().zip(opinions);
        Ok(scored.try_for_each(|((key, text), opinion)| {
            suggester.add(key, text, opinion, &Interrupts)
        })?)
    })?;
    let row = |Suggestion { key, text, opinion, reason, .. }| {
        (key, text, opinion, if reason == Reason::Conflict { "conflict" } else { "unfamiliar" })
    };
    Ok(Table(suggester.finish(&Interrupts)?.into_iter().map(row).collect()))
}

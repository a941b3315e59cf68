//! `enn_readme`.

use pgrx::pg_sys::Oid;

use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::export;
use crate::pg::server::rows::Table;
use crate::pg::tables::{Labeled, Unlabeled};
use crate::pg::training::Rows;
use crate::prevalence::Profiles;
use crate::support::error::within_limit;
use crate::support::memory;
use crate::train::ReadMeOfTexts;

/// The most memory that the result may take.
const MAX_BYTES: usize = 256 << 20;

export!(enn_readme);

type Row = (Option<String>, String, f64);

fn enn_readme(
    labeled: Oid,
    target: Oid,
    text_column: String,
    label_column: String,
    group_column: Option<String>,
) -> Result<Table<Row>> {
    let _release = crate::support::os::ReleaseMemory;
    let labeled = Labeled::open(labeled, &text_column, &label_column, None)?;
    let target = Unlabeled::open(target, &text_column, group_column.as_deref())?.by_group();
    let readme = ReadMeOfTexts::fit(Rows::Labeled(labeled).read(None)?, &Interrupts)?;
    let (mut rows, mut bytes) = (Vec::new(), 0);
    let mut finish = |(group, profiles): (Option<String>, Profiles)| -> Result<()> {
        for (label, share) in readme.labels().iter().zip(readme.estimate(&profiles, &Interrupts)?) {
            bytes += 2 * size_of::<Row>() + label.len() + group.as_ref().map_or(0, String::len);
            rows.push((group.clone(), label.clone(), share));
        }
        within_limit("the size of the result in bytes", bytes, MAX_BYTES)?;
        Ok(memory::require("hold the result", bytes)?)
    };
    let mut current = None;
    target.read(|batch| {
        batch.into_iter().try_for_each(|(group, text)| {
            current.take_if(|(known, _)| *known != group).map(&mut finish).transpose()?;
            readme.count(&text, &mut current.get_or_insert_with(|| (group, Profiles::default())).1);
            Ok(())
        })
    })?;
    current.map(finish).transpose()?;
    Ok(Table(rows))
}

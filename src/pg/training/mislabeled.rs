//! `enn_mislabeled`.

use pgrx::pg_sys::Oid;

use super::records;
use crate::arch;
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::runtime::{self, Interrupts};
use crate::pg::server::call::export;
use crate::pg::server::rows::Table;
use crate::pg::tables::{Labeled, LabeledRow};
use crate::pg::{folders, judged, scorer};
use crate::support::error::within_limit;
use crate::support::memory;
use crate::train::mislabeled::{self, Agreement};

const MAX_SUSPECTS: usize = 2000;

/// Cross-validation is cheap for up to this many rows with a linear model and with an encoder, and this
/// much text.
const MAX_LINEAR_ROWS: usize = 100_000;
const MAX_ENCODED_ROWS: usize = 5000;
const MAX_BYTES: usize = 32 << 20;

const ROWS_AT_ONCE: usize = 256;

export!(enn_mislabeled);

/// A row, whose group is its key, and the class of its label.
type Row = (LabeledRow, usize);

type Suspect = (Option<String>, String, String, String, f64);

fn enn_mislabeled(
    model: Option<String>,
    labeled: Oid,
    wanted: i32,
    text_column: String,
    label_column: String,
    key_column: Option<String>,
) -> Result<Table<Suspect>> {
    let _release = crate::support::os::ReleaseMemory;
    let wanted =
        usize::try_from(wanted).map_err(|_| crate::Error::invalid("n", "at least 0", wanted))?;
    within_limit("n", wanted, MAX_SUSPECTS)?;
    let version = Version::resolve(model.as_deref(), None)?;
    let labeled = Labeled::open(labeled, &text_column, &label_column, key_column.as_deref())?;
    let (scorer, runtime) = (scorer::of(&version)?, runtime::current()?);
    let is_linear = arch::named(version.manifest.architecture)?.is_linear();
    let most = if is_linear { MAX_LINEAR_ROWS } else { MAX_ENCODED_ROWS };

    let mut suspects = Vec::new();
    let by_model = |held: &mut Vec<Row>, suspects: &mut Vec<_>| -> Result<()> {
        while !held.is_empty() {
            let rows = held.split_off(held.len().saturating_sub(ROWS_AT_ONCE));
            let agreements = mislabeled::by_model(&texts(&rows), &scorer, &runtime, &Interrupts)?;
            keep_worst(suspects, rows, agreements, wanted);
        }
        Ok(())
    };
    let (mut held, mut rows, mut bytes) = (Vec::new(), 0, 0);
    judged::read_classes(&labeled, &version, |batch| {
        let size = |(row, _): &Row| {
            row.text.len() + row.label.len() + row.group.as_ref().map_or(0, String::len)
        };
        (rows, bytes) = (rows + batch.len(), bytes + batch.iter().map(size).sum::<usize>());
        memory::require(
            "hold the labeled rows",
            2 * bytes.min(MAX_BYTES) + 4 * size_of_val(&held[..]),
        )?;
        held.extend(batch);
        if rows > most || bytes > MAX_BYTES { by_model(&mut held, &mut suspects) } else { Ok(()) }
    })?;

    // Only the sizes decide, so that the answer does not show which texts the model was trained on.
    // A fit to half as many rows as the model had is nearly as good a judge.
    if (1..=2 * held.len()).contains(&records::of(&version)?.rows()) {
        memory::require("cross-validate the rows", 32_768 * held.len().min(MAX_ENCODED_ROWS))?;
        let agreements = if is_linear {
            let start = || arch::from_scratch("ngrams").expect("the architecture exists");
            mislabeled::by_new_models(
                &texts(&held),
                start,
                &folders::scratch()?,
                &runtime,
                &Interrupts,
            )
        } else {
            mislabeled::by_new_heads(&texts(&held), &scorer, &*version, &runtime, &Interrupts)
        };
        match agreements {
            // The table is too small to be split.
            Err(crate::Error::Unsuitable { .. }) => {}
            agreements => keep_worst(&mut suspects, std::mem::take(&mut held), agreements?, wanted),
        }
    }
    by_model(&mut held, &mut suspects)?;

    let suspect = |(Agreement { probability, rival }, row): (Agreement, LabeledRow)| {
        (row.group, row.text, row.label, version.manifest.labels[rival].clone(), probability)
    };
    Ok(Table(suspects.into_iter().map(suspect).collect()))
}

fn texts(rows: &[Row]) -> Vec<mislabeled::Labeled<'_>> {
    rows.iter().map(|(row, class)| (row.text.as_str(), *class)).collect()
}

fn keep_worst(
    suspects: &mut Vec<(Agreement, LabeledRow)>,
    rows: Vec<Row>,
    agreements: Vec<Option<Agreement>>,
    wanted: usize,
) {
    suspects.extend(agreements.into_iter().zip(rows).filter_map(|(it, (row, _))| Some((it?, row))));
    suspects.sort_by(|(a, first), (b, second)| {
        let by_content = || (&first.text, &first.group).cmp(&(&second.text, &second.group));
        a.probability.total_cmp(&b.probability).then_with(by_content)
    });
    suspects.truncate(wanted);
}

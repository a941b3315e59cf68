//! `enn_backfill`. A second call finds what the first did not reach.

use pgrx::pg_sys::Oid;

use super::batch::{Batch, Outcome};
use super::lap::Lap;
use super::own_model;
use super::target::{Target, stamp};
use crate::pg::catalog::Version;
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::call::{Call, export};
use crate::pg::server::procedure::Procedure;
use crate::pg::server::report;
use crate::support::error::quoted;

const MAX_BATCH_ROWS: i32 = 10_000;

/// Writers could keep a backfill busy for ever, so it gives up after this many laps.
const MAX_LAPS: usize = 10;

export!(enn_backfill);

fn enn_backfill(
    call: &Call,
    target: Oid,
    text_column: String,
    opinion_column: String,
    model: Option<String>,
    batch_size: i32,
) -> Result<()> {
    if !(1..=MAX_BATCH_ROWS).contains(&batch_size) {
        let expected = format!("from 1 to {MAX_BATCH_ROWS}");
        Err(crate::Error::invalid("batch_size", expected, batch_size))?;
    }
    let target = Target::open(target, &text_column, &opinion_column)?;
    let model = model.map_or_else(|| own_model::of(&target, &opinion_column), Ok)?;
    if let Some(other) =
        own_model::watched_models(&target, &opinion_column)?.iter().find(|it| **it != model)
    {
        let message =
            format!("column {} is watched with model {}", quoted(&opinion_column), quoted(other));
        return Err(Error::new(Code::ERRCODE_OBJECT_IN_USE, message)
            .with_hint("To change its model, call enn_watch with the new one."));
    }
    let version = Version::resolve(Some(&model), None)?.origin.version();
    let backfill = Backfill {
        target,
        model,
        version,
        batch_rows: batch_size as usize,
        procedure: Procedure::of(call),
    };

    let (mut written, mut left, mut missed_nothing) = (0, 0, false);
    for _ in 0..MAX_LAPS {
        let outcome;
        (outcome, missed_nothing) = backfill.lap()?;
        written += outcome.written;
        left = outcome.lost + outcome.locked.len() + outcome.refused.len();
        let is_stuck = outcome.written + outcome.lost == 0;
        if missed_nothing && outcome.lost + outcome.locked.len() == 0 || is_stuck {
            missed_nothing |= is_stuck;
            break;
        }
    }
    let (table, model) = (&backfill.target.name, quoted(&backfill.model));
    report::notice(&format!(
        "scored {written} rows of {table} with version {version} of model {model}"
    ));
    if left > 0 {
        report::notice(&format!(
            "passed over {left} rows that were locked, kept changing, or were held back by a trigger"
        ));
    } else if !missed_nothing {
        report::notice("rows are changing faster than they are scored, so some may be left");
    }
    Ok(())
}

struct Backfill {
    target: Target,
    model: String,
    version: i32,
    batch_rows: usize,
    procedure: Procedure,
}

impl Backfill {
    /// Goes over the table once, and also says whether no stale row can have escaped it.
    fn lap(&self) -> Result<(Outcome, bool)> {
        // It is asked for again in each transaction, since the right to use it can be revoked.
        let version = || Version::resolve(Some(&self.model), Some(self.version));
        let (target, stamp) = (&self.target, stamp(&version()?.origin));
        let (mut lap, mut outcome) = (Lap::start(target)?, Outcome::default());
        while !lap.is_over() {
            let mut backlog = lap.search(target, &target.is_stale(), &stamp)?;
            self.procedure.commit_if_allowed();
            while let Some((part, places)) = backlog.take(self.batch_rows) {
                if let Some(rows) = target.rows_of(&part)? {
                    outcome.add(Batch::new(target, rows, &*version()?, None).run(&places)?);
                }
                self.procedure.commit_if_allowed();
            }
        }
        Ok((outcome, lap.missed_nothing()))
    }
}

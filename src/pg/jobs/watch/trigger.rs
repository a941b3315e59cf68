//! The trigger of a watch. It runs no model, and for most rows no query.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use pgrx::pg_sys::Oid;

use super::column;
use super::entry::Entry;
use crate::opinion::{Opinion, Origin};
use crate::pg::catalog::{Version, watcher};
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::call::{Call, export};
use crate::pg::server::local::backend_local;
use crate::pg::server::snapshot;
use crate::pg::server::trigger::{AnyColumn, NewRow, RowTrigger};

const MAX_KNOWN_TRIGGERS: usize = 10_000;

backend_local! {
    /// Each trigger's opinion column and text columns. A column's number never changes.
    static COLUMNS: HashMap<Oid, Rc<[AnyColumn]>>;
}

/// What one statement has found out.
#[derive(Default)]
struct Statement {
    columns: OnceCell<Rc<[AnyColumn]>>,
    deployed: OnceCell<Option<Origin>>,
}

export!(enn_queue_row);

fn enn_queue_row(call: &Call) -> Result<NewRow> {
    let trigger = RowTrigger::of(call).ok_or_else(|| {
        Error::new(
            Code::ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED,
            "this trigger is for enn_watch to create",
        )
    })?;
    let statement = call.call_site::<Statement>()?;
    // A broken watch stops no write, and `enn.watches` shows it.
    let [opinion, texts @ ..] = &**once(&statement.columns, || columns_of(&trigger))? else {
        return Ok(trigger.unchanged());
    };
    let is_wrong = || -> Result<bool> {
        if texts.iter().any(|&text| trigger.was_changed(text)) {
            return Ok(true);
        }
        // The statement's own opinion stays if the deployed version made it. An array never does,
        // since it may lack some of the model's opinions.
        if watcher::is_this_process() || !(trigger.is_insert() || trigger.was_changed(*opinion)) {
            return Ok(false);
        }
        let supplied = trigger.text_form(*opinion).and_then(|text| text.parse::<Opinion>().ok());
        let deployed = once(&statement.deployed, || deployed_origin(&trigger.name()))?;
        Ok(deployed.as_ref().is_some_and(|it| supplied.is_none_or(|own| own.origin() != Some(it))))
    };
    let is_cleared = !trigger.is_null(*opinion) && is_wrong()?;
    if (is_cleared || trigger.is_null(*opinion)) && !texts.iter().all(|&text| trigger.is_null(text))
    {
        watcher::wake();
    }
    Ok(if is_cleared { trigger.with_null(*opinion) } else { trigger.unchanged() })
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(known) = cell.get() {
        return Ok(known);
    }
    let made = make()?;
    Ok(cell.get_or_init(|| made))
}

/// The writer's own snapshot may be older than the watch, so this takes the latest.
fn columns_of(trigger: &RowTrigger) -> Result<Rc<[AnyColumn]>> {
    let known = COLUMNS.with(|all| all.borrow().get(&trigger.oid()).cloned());
    if let Some(known) = known.filter(|it| it.iter().all(|&column| trigger.still_has(column))) {
        return Ok(known);
    }
    let names = snapshot::latest(|| column::names(trigger.table(), &trigger.name()))?;
    let columns = names.iter().map(|name| trigger.any_column(name)).collect::<Result<Rc<[_]>>>()?;
    COLUMNS.with(|all| {
        let mut all = all.borrow_mut();
        if all.len() > MAX_KNOWN_TRIGGERS {
            all.clear();
        }
        all.extend((!columns.is_empty()).then(|| (trigger.oid(), Rc::clone(&columns))));
    });
    Ok(columns)
}

/// A later deployment is safe: `Renewal` waits for the writers that were open at that time.
fn deployed_origin(watch: &str) -> Result<Option<Origin>> {
    snapshot::latest(|| {
        let Some(entry) = Entry::named(watch)? else { return Ok(None) };
        Ok(Version::find(&entry.model, None)?.map(|version| version.origin.clone()))
    })
}

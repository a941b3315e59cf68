//! `enn_watch` and `enn_unwatch`.

use pgrx::pg_sys::Oid;

use super::column::{self, Column};
use super::entry::{Entry, Listed};
use crate::pg::catalog::{self, Version, watcher};
use crate::pg::error::{Code, Error, Result};
use crate::pg::jobs::own_model;
use crate::pg::jobs::target::Target;
use crate::pg::server::call::export;
use crate::pg::server::{relation, report, spi};
use crate::pg::tables::column_names;
use crate::support::error::quoted;

/// Triggers fire in the order of their names, and ours must see what the others make of the text.
const NAME_PREFIX: &str = "zz_enn_watch_";

export!(enn_watch, enn_unwatch);

fn enn_watch(
    table: Oid,
    text_column: String,
    opinion_column: String,
    model: Option<String>,
) -> Result<()> {
    let target = Target::open(table, &text_column, &opinion_column)?;
    lock_as_owner(table, &target.name)?;
    let names = watchable_columns(&target, &text_column, &opinion_column)?;
    let model = model.map_or_else(|| own_model::of(&target, &opinion_column), Ok)?;
    Version::resolve(Some(&model), None)?;

    let mut kept = None;
    for old in Listed::of_column(table, &opinion_column)? {
        require_own(&old, table, &opinion_column)?;
        match Column::open(table, &old.name) {
            Ok(column) if column.names == names && kept.is_none() => kept = Some(old.name),
            _ => remove(&old)?,
        }
    }
    let name = kept.map_or_else(|| create(&target, &names), Ok)?;
    Entry::put(&name, table, &opinion_column, &model)?;
    if !watcher::wake() {
        report::warning(watcher::NO_SLOT, "The next write, or a look at enn.watches, tries again.");
    }
    report::notice(&format!(
        "watching column {} of {} with model {}",
        quoted(&opinion_column),
        target.name,
        quoted(&model)
    ));
    Ok(())
}

fn enn_unwatch(table: Oid, opinion_column: String) -> Result<()> {
    let name = relation::lock(table).ok_or_else(column::dropped)?;
    lock_as_owner(table, &name)?;
    let watches = Listed::of_column(table, &opinion_column)?;
    if watches.is_empty() {
        let message = format!("column {} of {name} is not watched", quoted(&opinion_column));
        return Err(Error::new(Code::ERRCODE_UNDEFINED_OBJECT, message)
            .with_hint("The view enn.watches lists the watches."));
    }
    watches.iter().try_for_each(|watch| {
        require_own(watch, table, &opinion_column)?;
        remove(watch)
    })
}

/// The lock puts two calls on one table in order, and holds up no reader or writer.
fn lock_as_owner(table: Oid, name: &str) -> Result<()> {
    column::require_owner(table, name)?;
    run(&format!("LOCK TABLE ONLY {name} IN SHARE UPDATE EXCLUSIVE MODE"))
}

fn require_own(watch: &Listed, table: Oid, opinion_column: &str) -> Result<()> {
    if watch.table == table {
        return Ok(());
    }
    let other = relation::lock(watch.table).unwrap_or_default();
    let message = format!("column {} is watched through {other}", quoted(opinion_column));
    Err(Error::new(Code::ERRCODE_OBJECT_IN_USE, message)
        .with_hint("Call enn_unwatch on that table."))
}

/// Checks that a trigger would see every edit, and could set the opinion to NULL. It gives the
/// opinion column's name, and then those of the text columns.
fn watchable_columns(
    target: &Target,
    text_column: &str,
    opinion_column: &str,
) -> Result<Vec<String>> {
    let refuse = |problem: String, hint: &str| {
        let message = format!("{} cannot be watched: {problem}", target.name);
        Err(Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message).with_hint(hint))
    };
    target.parts()?;
    let unreachable = "SELECT FROM pg_class WHERE oid = $1 AND (relpersistence = 't'
                       OR relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = $1))";
    if catalog::change(unreachable, &[&target.oid])? > 0 {
        let problem = "it is temporary, or has children that are not partitions";
        return refuse(problem.to_owned(), "Use enn_backfill, or watch each child.");
    }
    if !own_model::scoring_triggers(target, opinion_column)?.is_empty() {
        let problem = format!("a trigger already scores its column {}", quoted(opinion_column));
        return refuse(problem, "Drop that trigger first.");
    }
    let columns = catalog::execute(
        "SELECT attname::text, attgenerated <> '', attnotnull OR typnotnull
         FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid WHERE attrelid = $1",
        &[&target.oid],
        |row| Ok((row.get::<String>(0)?, row.get::<bool>(1)?, row.get::<bool>(2)?)),
    )?;
    let texts = column_names(text_column, columns.iter().any(|(name, ..)| name == text_column));
    let names = Vec::from_iter([opinion_column].into_iter().chain(texts).map(str::to_owned));
    for (name, is_generated, is_never_null) in columns.iter().filter(|it| names.contains(&it.0)) {
        if *is_generated {
            let problem = format!("its column {} is generated after triggers run", quoted(name));
            return refuse(problem, "Name the columns that it is made of, as in 'title, body'.");
        }
        if *is_never_null && name == opinion_column {
            let problem = format!("its column {} cannot be NULL", quoted(name));
            return refuse(
                problem,
                "A row has no opinion until it is scored. Drop the constraint.",
            );
        }
    }
    Ok(names)
}

/// Creates the index and the trigger, and returns their name. It is random, so that a table from
/// another database brings no name that is taken here.
fn create(target: &Target, columns: &[String]) -> Result<String> {
    let random = "SELECT left(md5(gen_random_uuid()::text), 12)";
    let name = NAME_PREFIX.to_owned()
        + &catalog::execute(random, &[], |row| row.get::<String>(0))?.concat();
    let (table, is_queued) = (&target.name, column::is_queued(columns));
    run(&format!("CREATE INDEX {name} ON {table} ((true)) WHERE {is_queued}"))?;
    run(&format!(
        "CREATE TRIGGER {name} BEFORE INSERT OR UPDATE ON {table}
         FOR EACH ROW EXECUTE FUNCTION enn.queue_row()"
    ))?;
    // Logical replication edits texts too.
    run(&format!("ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}"))?;
    Ok(name)
}

fn remove(watch: &Listed) -> Result<()> {
    let drops = catalog::execute(
        "SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass)
         FROM pg_trigger WHERE (tgrelid, tgname) = ($1, $2::name)
         UNION ALL
         SELECT format('DROP INDEX %s', indexrelid::regclass)
         FROM pg_index JOIN pg_class ON oid = indexrelid WHERE (indrelid, relname) = ($1, $2::name)",
        &[&watch.table, &watch.name],
        |row| row.get::<String>(0),
    )?;
    drops.iter().try_for_each(|statement| run(statement))?;
    let delete = "DELETE FROM enn.watch_entry WHERE (target::oid, name) = ($1, $2)";
    catalog::change(delete, &[&watch.table, &watch.name]).map(drop)
}

/// Runs a statement with the caller's own rights.
fn run(statement: &str) -> Result<()> {
    spi::execute(statement, &[], |_| Ok(())).map(drop)
}

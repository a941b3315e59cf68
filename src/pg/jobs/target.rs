//! The column that a job fills, and the tables that store its rows.
//!
//! A job's queries run under the caller's `search_path`, so every name in them is qualified.

use pgrx::pg_sys::Oid;

use crate::opinion::{Opinion, Origin};
use crate::pg::catalog;
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::array::Array;
use crate::pg::server::call::export;
use crate::pg::server::text::Bounded;
use crate::pg::server::{relation, session, spi};
use crate::pg::tables::Relation;

pub const EQUALS: &str = "OPERATOR(pg_catalog.=)";

/// A query's start that lists, as `family`, the table `$1` with its partitions or children.
pub const FAMILY: &str = "WITH RECURSIVE family (oid) AS (
    SELECT $1 UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = oid)";

pub struct Target {
    pub oid: Oid,
    /// The table's name when it was opened, qualified and quoted.
    pub name: String,
    /// The name of the opinion column, quoted.
    pub opinion: String,
    /// Whether that column is an array, which holds all of a model's opinions of a text.
    pub is_array: bool,
    /// An expression for the text of the row `t`.
    pub body: String,
    has_text: String,
}

/// A table that stores some of the target's rows.
#[derive(Clone)]
pub struct Part {
    pub oid: Oid,
    route: Route,
}

#[derive(Clone)]
enum Route {
    /// Naming the part costs the same however many others there are.
    Direct,
    /// The target's rights, policies, rules or triggers are not the part's. This holds the part's
    /// bounds as a condition, by which the planner leaves the others out.
    ThroughTarget(String),
}

impl Target {
    pub fn open(oid: Oid, text_columns: &str, opinion_column: &str) -> Result<Self> {
        let table = Relation::open(oid)?;
        let (body, has_text) = (table.body(text_columns)?, table.has_text(text_columns)?);
        let column = table.opinions_column(opinion_column)?;
        let (opinion, is_array) = (column.sql_name.clone(), column.is_array_of_opinions());
        Ok(Self { oid, name: table.sql_name, opinion, is_array, body, has_text })
    }

    /// An expression for the opinions of the row `t` as text, one on each line.
    pub fn opinions_as_lines(&self) -> String {
        match self.is_array {
            true => format!("pg_catalog.array_to_string(t.{}, '\n', '')", self.opinion),
            false => format!("pg_catalog.textin(enn.opinion_out(t.{}))", self.opinion),
        }
    }

    /// An expression for the column's value, given one for such lines.
    pub fn value_of_lines(&self, lines: &str) -> String {
        match self.is_array {
            true => format!(
                "ARRAY(SELECT enn.opinion_in(pg_catalog.textout(line))
                       FROM pg_catalog.string_to_table({lines}, '\n') AS line)"
            ),
            false => format!("enn.opinion_in(pg_catalog.textout({lines}))"),
        }
    }

    /// A condition that holds if the row `t` needs an opinion. `$1` is the version's [`stamp`].
    pub fn is_stale(&self) -> String {
        format!("{} AND (enn.stamp(t.{}) {EQUALS} $1) IS NOT TRUE", self.has_text, self.opinion)
    }

    /// Lists the parts, and how the current role can reach each.
    pub fn parts(&self) -> Result<Vec<Part>> {
        // In `tgtype`, 1 is FOR EACH ROW and 16 is UPDATE.
        let sql = format!(
            "{FAMILY},
             member AS (
                 SELECT c.oid, relkind,
                        has_schema_privilege($2, relnamespace, 'USAGE')
                        AND has_table_privilege($2, c.oid, 'SELECT')
                        AND has_table_privilege($2, c.oid, 'UPDATE')
                        AND NOT (relrowsecurity OR relhasrules)
                        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 17 = 16)
                        AS is_plain
                 FROM family JOIN pg_class AS c USING (oid))
             SELECT oid, relkind = 'r',
                    CASE WHEN oid <> $1 AND NOT (is_plain AND (SELECT is_plain FROM member WHERE oid = $1))
                         THEN coalesce(pg_get_partition_constraintdef(oid), 'true') END
             FROM member WHERE relkind <> 'p' ORDER BY oid"
        );
        let user = session::user();
        catalog::execute(&sql, &[&self.oid, &user], |row| {
            if !row.get::<bool>(1)? {
                let message = format!("{} is not a table whose rows are stored here", self.name);
                return Err(Error::new(Code::ERRCODE_WRONG_OBJECT_TYPE, message));
            }
            // The bounds of a default partition list those of all the others.
            let bounds = row.optional::<Bounded<{ 64 << 20 }>>(2)?;
            let route = bounds.map_or(Route::Direct, |bounds| Route::ThroughTarget(bounds.0));
            Ok(Part { oid: row.get(0)?, route })
        })
    }

    /// Locks the table until the transaction ends, and gives the name that it has now.
    pub fn lock(&self) -> Result<String> {
        relation::lock(self.oid).ok_or_else(|| {
            Error::new(Code::ERRCODE_UNDEFINED_TABLE, format!("{} was dropped", self.name))
        })
    }

    /// Locks a part until the transaction ends. It gives `None` if the part was dropped.
    pub fn rows_of(&self, part: &Part) -> Result<Option<Rows>> {
        let target = self.lock()?;
        let Some(name) = relation::lock(part.oid) else { return Ok(None) };
        let (table, filter) = match &part.route {
            Route::Direct => (format!("ONLY {name}"), "true".to_owned()),
            Route::ThroughTarget(bounds) => {
                let oid = part.oid.to_u32();
                (target, format!("t.tableoid {EQUALS} '{oid}'::pg_catalog.oid AND {bounds}"))
            }
        };
        Ok(Some(Rows { name, table, filter }))
    }
}

/// The rows of one part, which are those of `FROM {table} AS t WHERE {filter}`.
pub struct Rows {
    /// The part's own name.
    pub name: String,
    pub table: String,
    pub filter: String,
}

/// A row's `ctid`: its page, and its number there.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place(pub u32, pub u16);

impl Place {
    /// Reads a `ctid` that was cast to text.
    pub fn in_column(row: &spi::Row, column: usize) -> Result<Self> {
        let text = row.get::<String>(column)?;
        let numbers = text.trim_matches(['(', ')']).split_once(',');
        let place =
            numbers.and_then(|(page, item)| Some(Self(page.parse().ok()?, item.parse().ok()?)));
        place.ok_or_else(|| Error::internal("a ctid is malformed"))
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "({},{})", self.0, self.1)
    }
}

/// All that tells one version's opinions from another's. A name and a number do not, since another
/// database has models of its own.
pub fn stamp(origin: &Origin) -> String {
    format!("{} {} {}", origin.fingerprint(), origin.version(), origin.model())
}

export!(enn_stamp, enn_common_stamp);

fn enn_stamp(opinion: Opinion) -> Result<Option<String>> {
    Ok(opinion.origin().map(stamp))
}

fn enn_common_stamp(opinions: Array<Opinion>) -> Result<Option<String>> {
    let mut common = None;
    for opinion in opinions.elements() {
        let own = opinion?.as_ref().and_then(Opinion::origin).map(stamp);
        if own.is_none() || common.is_some() && common != own {
            return Ok(None);
        }
        common = own;
    }
    Ok(common)
}

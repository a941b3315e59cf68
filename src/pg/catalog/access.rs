//! Who may use a model.
//!
//! A model's answers can reveal its training rows. So a version is for the model's owner and for
//! the roles that were granted the model, unless everyone may read the rows that it learned from.

use pgrx::pg_sys::Oid;

use super::release::Release;
use super::{Version, change, execute, owner, select};
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::call::export;
use crate::pg::server::{report, session};
use crate::support::error::quoted;

/// Who may use one version, as the calling statement sees it.
struct Users {
    is_everyone: bool,
    owner: String,
    grantees: Vec<String>,
}

impl Users {
    fn of(model: &str, version: i32) -> Result<Option<Self>> {
        let rows = select(
            "SELECT m.public_access = 'granted' OR m.public_access = 'by rows' AND v.is_from_public_rows,
                    coalesce(m.owner_role::text, m.owner), grantee
             FROM enn.model_entry AS m JOIN enn.version_entry AS v ON v.model = m.name
             LEFT JOIN unnest(m.grantees::text[]) AS grantee ON true
             WHERE m.name = $1 AND v.version = $2",
            &[&model, &version],
            |row| Ok((row.get::<bool>(0)?, row.get::<String>(1)?, row.optional::<String>(2)?)),
        )?;
        let Some((is_everyone, owner, _)) = rows.first().cloned() else { return Ok(None) };
        Ok(Some(Self {
            is_everyone,
            owner,
            grantees: rows.into_iter().filter_map(|it| it.2).collect(),
        }))
    }

    /// A member of `pg_read_all_data` could read the weights themselves.
    fn include_caller(&self) -> bool {
        self.is_everyone
            || session::acts_as(&self.owner)
            || self.grantees.iter().any(|role| session::acts_as(role))
            || session::acts_as("pg_read_all_data")
    }
}

impl Version {
    /// Whether every role may use this version.
    pub fn is_public(&self) -> Result<bool> {
        Ok(self.restricted_to()?.is_none())
    }

    fn restricted_to(&self) -> Result<Option<Users>> {
        if self.is_built_in() || Release::of_this_database()? != Release::Current {
            return Ok(None);
        }
        // A restore that is under way may have loaded the version, but not yet its model.
        let nobody = || Users { is_everyone: false, owner: String::new(), grantees: Vec::new() };
        let users = Users::of(self.origin.model(), self.origin.version())?.unwrap_or_else(nobody);
        Ok(Some(users).filter(|users| !users.is_everyone))
    }

    /// Fails unless the caller may use this version.
    pub(super) fn require_use(&self) -> Result<()> {
        let Some(users) = self.restricted_to()?.filter(|users| !users.include_caller()) else {
            return Ok(());
        };
        let (model, caller) = (self.origin.model(), session::user_name());
        let granter = match users.owner.as_str() {
            "" => "A superuser".to_owned(),
            owner => format!("Its owner {}", quoted(owner)),
        };
        let message = format!("permission denied for model {}, which is private", quoted(model));
        Err(Error::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message).with_hint(format!(
            "{granter} can open it to role {} with enn_grant(model, role).",
            quoted(&caller)
        )))
    }
}

/// Whether every role may read every row of these relations.
///
/// Row security, a user mapping, or a view's own filter or functions can show each role other rows.
/// So a view counts only if all that it reads does, and a foreign table never.
pub fn everyone_may_read(relations: impl IntoIterator<Item = Oid>) -> Result<bool> {
    let find_private_part = "
        WITH RECURSIVE part (catalog, oid) AS (
            SELECT 'pg_class'::regclass::oid, $1
            UNION
            SELECT d.refclassid, d.refobjid
            FROM part JOIN pg_class AS c ON (part.catalog, part.oid) = (c.tableoid, c.oid)
            JOIN pg_rewrite AS r ON r.ev_class = c.oid AND c.relkind = 'v'
            JOIN pg_depend AS d ON (d.classid, d.objid) = (r.tableoid, r.oid))
        SELECT FROM part JOIN pg_class AS c ON (part.catalog, part.oid) = (c.tableoid, c.oid)
        WHERE relrowsecurity OR relkind = 'f' OR relpersistence = 't'
           OR NOT has_table_privilege('public', c.oid, 'SELECT')
           OR NOT has_schema_privilege('public', relnamespace, 'USAGE')
        UNION ALL
        SELECT FROM part JOIN pg_proc AS p ON (part.catalog, part.oid) = (p.tableoid, p.oid)
        WHERE provolatile <> 'i'";
    for relation in relations {
        if !select(find_private_part, &[&relation], |_| Ok(()))?.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Decides who may use a model that is about to get a version, and says so if that may surprise.
pub(super) fn admit_version(model: &str, is_first: bool, is_from_public_rows: bool) -> Result<()> {
    let is_kept_private = if is_first {
        let access = if is_from_public_rows { "by rows" } else { "denied" };
        let reset =
            "UPDATE enn.model_entry SET public_access = $2, grantees = '{}' WHERE name = $1";
        change(reset, &[&model, &access])?;
        !is_from_public_rows
    } else {
        let by_rows = "SELECT FROM enn.model_entry WHERE name = $1 AND public_access = 'by rows'";
        !is_from_public_rows && change(by_rows, &[&model])? > 0
    };
    if is_kept_private {
        report::notice(&format!(
            "this version of model {} is private, since it could reveal rows that not everyone \
             may read; enn_grant opens it",
            quoted(model)
        ));
    }
    Ok(())
}

/// No role can be named `public`, but one could be named `PUBLIC`.
fn means_everyone(role: &str) -> bool {
    role.eq_ignore_ascii_case("public") && session::role_named(role).is_none()
}

/// The other grantees than `$2`, without those that were dropped.
const OTHERS: &str = "array_remove(array_remove(grantees::text[], ''), $2)";

/// The caller has locked the model.
pub(super) fn grant(model: &str, role: &str) -> Result<()> {
    if means_everyone(role) {
        return set_public_access(model, "granted");
    }
    owner::require_existing_role(role)?;
    let add = format!(
        "UPDATE enn.model_entry SET grantees = ({OTHERS} || $2)::enn.role_reference[] WHERE name = $1"
    );
    change(&add, &[&model, &role]).map(drop)
}

/// The caller has locked the model. A restore may have left a grant to a role that does not exist.
pub(super) fn revoke(model: &str, role: &str) -> Result<()> {
    if means_everyone(role) {
        return set_public_access(model, "denied");
    }
    let remove = format!(
        "UPDATE enn.model_entry SET grantees = {OTHERS}::enn.role_reference[]
         WHERE name = $1 AND $2 = ANY (grantees::text[]) RETURNING true"
    );
    if change(&remove, &[&model, &role])? == 0 {
        owner::require_existing_role(role)?;
    }
    let is_open = "SELECT public_access <> 'denied' FROM enn.model_entry WHERE name = $1";
    if execute(is_open, &[&model], |row| row.get::<bool>(0))? == [true] {
        report::warning(
            &format!(
                "role {} may still use model {}, as everyone may",
                quoted(role),
                quoted(model)
            ),
            "Revoke it from public too.",
        );
    }
    Ok(())
}

fn set_public_access(model: &str, access: &str) -> Result<()> {
    change("UPDATE enn.model_entry SET public_access = $2 WHERE name = $1", &[&model, &access])
        .map(drop)
}

export!(enn_may_use);

fn enn_may_use(model: String, version: i32) -> Result<bool> {
    Ok(Users::of(&model, version)?.is_some_and(|users| users.include_caller()))
}

//! Who owns a model, and the type `enn.role_reference` by which the catalog follows a role.
//!
//! A name would pass to another role after a rename, and an OID means nothing after a restore. A
//! reference is stored as the OID, and is dumped as the role's name at that time. Unlike `regrole`,
//! it also accepts a name that no role has, so a restore that lacks the role loses no model. It then
//! stays a name until that role exists and the model is next changed.

use pgrx::pg_sys::Oid;
use serde::{Deserialize, Serialize};

use super::{execute, select};
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::call::export;
use crate::pg::server::session;
use crate::pg::server::text::{Literal, MAX_STRING_BYTES};
use crate::pg::server::value::varlena_type;
use crate::support::error::{quoted, within_limit};

const OWNER: &str = "SELECT coalesce(owner_role::text, owner) FROM enn.model_entry WHERE name = $1
     AND EXISTS (SELECT FROM enn.version_entry WHERE model = $1 AND dropped_at IS NULL)";

/// The name that a model's owner has now. It is empty if the role was dropped.
pub struct Owner(String);

impl Owner {
    /// Fails unless the caller has the owner's rights.
    pub fn require(&self, model: &str) -> Result<()> {
        if session::acts_as(&self.0) {
            return Ok(());
        }
        let hint = match self.0.as_str() {
            "" => "Its owner was dropped. A superuser can call enn_set_owner.".to_owned(),
            name => format!("Its owner is {}.", quoted(name)),
        };
        let message = format!("must be owner of model {}", quoted(model));
        Err(Error::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message).with_hint(hint))
    }
}

/// Finds the owner as the latest commit has it. A model whose versions were all dropped has none.
pub fn latest(model: &str) -> Result<Option<Owner>> {
    Ok(execute(OWNER, &[&model], |row| row.get(0))?.pop().map(Owner))
}

/// Finds the owner as the calling statement sees it.
pub fn in_this_snapshot(model: &str) -> Result<Option<Owner>> {
    Ok(select(OWNER, &[&model], |row| row.get(0))?.pop().map(Owner))
}

pub fn require_existing_role(role: &str) -> Result<()> {
    if select("SELECT FROM pg_roles WHERE rolname = $1", &[&role], |_| Ok(()))?.is_empty() {
        let message = format!("role {} does not exist", quoted(role));
        return Err(Error::new(Code::ERRCODE_UNDEFINED_OBJECT, message));
    }
    Ok(())
}

/// It is stored in the encoding of the `postcard` crate, after a format number.
#[derive(Serialize, Deserialize)]
enum RoleReference {
    Role(u32),
    Missing(String),
}

const FORMAT: u8 = 1;

impl RoleReference {
    fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![FORMAT]).expect("writing to a vector cannot fail")
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let reference = bytes.strip_prefix(&[FORMAT]).and_then(|it| postcard::from_bytes(it).ok());
        reference
            .ok_or_else(|| Error::new(Code::ERRCODE_DATA_CORRUPTED, "malformed role reference"))
    }
}

varlena_type!(
    RoleReference = "enn.role_reference",
    RoleReference::from_bytes,
    RoleReference::to_bytes
);

export!(enn_role_reference_in, enn_role_reference_out);

fn enn_role_reference_in(Literal(name): Literal) -> Result<RoleReference> {
    within_limit("the length of a role's name in bytes", name.len(), MAX_STRING_BYTES)?;
    Ok(match session::role_named(&name) {
        Some(role) => RoleReference::Role(role.to_u32()),
        None => RoleReference::Missing(name.into_owned()),
    })
}

/// A role that was dropped has the empty name, which no role can take.
fn enn_role_reference_out(reference: RoleReference) -> Result<Literal<'static>> {
    let name = match reference {
        RoleReference::Role(role) => session::name_of_role(Oid::from(role)).unwrap_or_default(),
        RoleReference::Missing(name) => name,
    };
    Ok(Literal(name.into()))
}

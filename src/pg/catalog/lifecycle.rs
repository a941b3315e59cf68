//! The SQL functions by which an owner manages a model.

use super::deployment::Deployment;
use super::model::no_earlier_version;
use super::{Model, Version, access, built_in, owner};
use crate::pg::error::Result;
use crate::pg::rights;
use crate::pg::server::call::export;

export!(enn_deploy, enn_rollback, enn_drop_model, enn_set_owner, enn_grant, enn_revoke);

fn enn_deploy(model: String, version: i32) -> Result<i32> {
    if built_in::is_meant_by(&model)? {
        let deployment = Deployment::lock(&model)?;
        Version::resolve(Some(&model), Some(version))?;
        deployment.deploy(version)?;
    } else {
        Model::existing(&model)?.deploy(version)?;
    }
    Ok(version)
}

fn enn_rollback(model: String) -> Result<i32> {
    if built_in::is_meant_by(&model)? {
        return Deployment::lock(&model)?.roll_back()?.ok_or_else(|| no_earlier_version(&model));
    }
    Model::existing(&model)?.roll_back()
}

fn enn_drop_model(model: String, version: Option<i32>) -> Result<()> {
    let model = Model::existing(&model)?;
    version.map_or_else(|| model.drop_all(), |version| model.drop_version(version))
}

/// As with `ALTER ... OWNER TO`, the caller must be a member of the new owner.
fn enn_set_owner(model: String, owner: String) -> Result<()> {
    let model = Model::existing(&model)?;
    owner::require_existing_role(&owner)?;
    rights::require_role(&owner, "give a model away")?;
    model.set_owner(&owner)
}

fn enn_grant(model: String, role: String) -> Result<()> {
    Model::existing(&model)?;
    access::grant(&model, &role)
}

fn enn_revoke(model: String, role: String) -> Result<()> {
    Model::existing(&model)?;
    access::revoke(&model, &role)
}

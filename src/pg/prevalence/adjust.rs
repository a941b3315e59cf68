//! The three forms of `enn_adjust`.

use super::audit::read_audit;
use super::sketch::{read_sketch, write_sketch};
use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::{Call, export};
use crate::pg::server::printed::Printed;
use crate::pg::server::value::{Borrowed, Encoded};
use crate::prevalence::{Audit, Membership, Sketch};

export!(enn_adjust, enn_adjust_group, enn_adjust_any_group);

type Inputs<'a> = Option<(Borrowed<'a, Sketch>, Borrowed<'a, Audit>)>;

fn adjust(call: &Call, inputs: Inputs, membership: Membership) -> Result<Option<Encoded<Sketch>>> {
    let Some((sketch, audit)) = inputs else { return Ok(None) };
    let fit = |bytes: &[u8]| Ok(read_audit(bytes)?.fit(&Interrupts)?);
    let audit = audit.read(|bytes| call.remembered(bytes, fit))?;
    write_sketch(&audit.adjust(read_sketch(&sketch)?, membership, &Interrupts)?).map(Some)
}

fn enn_adjust(
    call: &Call,
    sketch: Option<Borrowed<Sketch>>,
    audit: Option<Borrowed<Audit>>,
    whole_table: Option<bool>,
) -> Result<Option<Encoded<Sketch>>> {
    let stated =
        if whole_table == Some(true) { Membership::WholeTable } else { Membership::Unstated };
    adjust(call, sketch.zip(audit), stated)
}

fn enn_adjust_group(
    call: &Call,
    sketch: Option<Borrowed<Sketch>>,
    audit: Option<Borrowed<Audit>>,
    group_id: Option<String>,
) -> Result<Option<Encoded<Sketch>>> {
    adjust(call, sketch.zip(audit), Membership::Group(group_id.as_deref()))
}

fn enn_adjust_any_group(
    call: &Call,
    sketch: Option<Borrowed<Sketch>>,
    audit: Option<Borrowed<Audit>>,
    group_id: Option<Printed>,
) -> Result<Option<Encoded<Sketch>>> {
    enn_adjust_group(call, sketch, audit, group_id.map(|it| it.0))
}

//! The type `prevalence_audit`, and the aggregate `enn_audit`.

use std::cell::RefCell;
use std::rc::Rc;

use super::sketch::storable;
use super::{empty_sketch, sketch_for};
use crate::opinion::Opinion;
use crate::pg::catalog::Version;
use crate::pg::error::{Code, Error, Result};
use crate::pg::runtime::{self, Interrupts};
use crate::pg::scorer::{self, TextPrefix};
use crate::pg::server::aggregate::{GroupMemory, Internal, Unused};
use crate::pg::server::call::{Call, export};
use crate::pg::server::printed::Printed;
use crate::pg::server::text::Literal;
use crate::pg::server::value::{Borrowed, Bytea, Encoded, Received, sql_type};
use crate::prevalence::{Audit, Weight};

sql_type!(Audit = "prevalence_audit");

export!(enn_audit_in, enn_audit_out, enn_audit_receive);
export!(enn_audit_opinion, enn_audit_text, enn_audit_audit, enn_finish_audit);
export!(enn_audit_opinion_any, enn_audit_text_any);
export!(enn_combine_audits, enn_serialize_audit, enn_deserialize_audit);

pub fn read_audit(bytes: &[u8]) -> Result<Audit> {
    Audit::from_bytes(bytes, &Interrupts).map_err(Error::coded(Code::ERRCODE_DATA_CORRUPTED))
}

fn write_from_outside(audit: Audit) -> Result<Encoded<Audit>> {
    storable(audit.rows());
    Ok(Encoded::new(audit.to_bytes()?))
}

fn enn_audit_in(text: Literal) -> Result<Encoded<Audit>> {
    let parsed = Audit::from_text(&text.0, &Interrupts);
    write_from_outside(parsed.map_err(Error::coded(Code::ERRCODE_INVALID_TEXT_REPRESENTATION))?)
}

fn enn_audit_out(stored: Borrowed<Audit>) -> Result<Literal<'static>> {
    Ok(Literal(stored.read(read_audit)?.to_string().into()))
}

fn enn_audit_receive(bytes: Received) -> Result<Encoded<Audit>> {
    let parsed = Audit::from_bytes(bytes.0, &Interrupts);
    write_from_outside(parsed.map_err(Error::coded(Code::ERRCODE_INVALID_BINARY_REPRESENTATION))?)
}

/// An audit of no rows that can take this opinion.
fn audit_for(opinion: &Opinion) -> Result<Audit> {
    sketch_for(opinion.origin().cloned(), opinion.dirichlet().classes()).map(Audit::new)
}

/// What a row has besides its text or its opinion.
struct Fields {
    checked: Option<String>,
    group: Option<String>,
    weight: Weight,
}

impl Fields {
    /// Reads the arguments of any type. It gives `None` for a row that its weight leaves out.
    ///
    /// An overload for a weight without a group would also attract integer groups. So the type of the third
    /// argument says which of the two it is.
    fn of(
        call: &Call,
        checked: Option<Printed>,
        third: Option<Printed>,
        fourth: Option<f64>,
    ) -> Result<Option<Self>> {
        let (checked, third) = (checked.map(|it| it.0), third.map(|it| it.0));
        let (group, weight) = match [3, 4].map(|index| Printed::is_fractional(call, index)) {
            [_, true] => (third, fourth),
            [true, _] => (None, third.map(|it| it.parse()).transpose().map_err(Error::internal)?),
            _ => (third, Some(1.0)),
        };
        Ok(Weight::new(weight.unwrap_or(0.0))?.map(|weight| Self { checked, group, weight }))
    }
}

struct State {
    audit: Audit,
    /// Texts wait here to be scored together, by this version.
    waiting: Vec<(TextPrefix, Fields)>,
    waiting_bytes: usize,
    version: Option<Rc<Version>>,
    /// It is `None` for a state that came from a worker, which is merged and dropped at once.
    memory: Option<GroupMemory>,
}

type Group<'call> = Internal<'call, RefCell<State>>;

impl State {
    fn new(audit: Audit, memory: Option<GroupMemory>) -> RefCell<Self> {
        RefCell::new(Self { audit, waiting: Vec::new(), waiting_bytes: 0, version: None, memory })
    }

    /// Gives the group's state. For its first row, `start` makes that.
    fn of<'call>(
        call: &'call Call,
        group: Option<Group<'call>>,
        start: impl FnOnce() -> Result<Audit>,
    ) -> Result<Group<'call>> {
        group.map_or_else(
            || Internal::for_group(call, Self::new(start()?, Some(GroupMemory::of(call)?))),
            Ok,
        )
    }

    fn add(&mut self, opinion: &Opinion, Fields { checked, group, weight }: Fields) -> Result<()> {
        if !self.audit.knows(opinion) {
            self.audit.merge(&audit_for(opinion)?)?;
        }
        let checked = checked.as_deref().filter(|it| !self.audit.rows().labels().is_absent(it));
        self.audit.add(opinion, checked, group.as_deref(), weight)?;
        self.claim_memory()
    }

    fn score_waiting(&mut self) -> Result<()> {
        let Some(version) = self.version.clone().filter(|_| !self.waiting.is_empty()) else {
            return Ok(());
        };
        let (texts, fields): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.waiting).into_iter().unzip();
        self.waiting_bytes = 0;
        let mut rows = scorer::opinions(&version, &texts)?.into_iter().zip(fields);
        rows.try_for_each(|(opinion, fields)| self.add(&opinion, fields))
    }

    fn claim_memory(&self) -> Result<()> {
        let bytes = self.audit.heap_bytes() + self.waiting_bytes;
        self.memory
            .as_ref()
            .map_or(Ok(()), |memory| memory.cover(bytes, self.audit.rows().labels().len()))
    }

    /// Copies the audit with every row counted.
    fn settled(group: &Group) -> Result<Audit> {
        let mut state = group.get().borrow_mut();
        state.score_waiting()?;
        crate::support::memory::require("finish the audit", 4 * state.audit.heap_bytes())?;
        Ok(state.audit.clone())
    }

    fn merged<'call>(
        call: &'call Call,
        group: Option<Group<'call>>,
        other: Audit,
    ) -> Result<Option<Group<'call>>> {
        if let Some(group) = &group {
            group.get().borrow_mut().audit.merge(&other)?;
        }
        let group = Self::of(call, group, || Ok(other))?;
        group.get().borrow().claim_memory()?;
        Ok(Some(group))
    }
}

fn add_opinion<'call>(
    call: &'call Call,
    group: Option<Group<'call>>,
    row: Option<(Opinion, Fields)>,
) -> Result<Option<Group<'call>>> {
    let Some((opinion, fields)) = row else { return Ok(group) };
    let group = State::of(call, group, || audit_for(&opinion))?;
    group.get().borrow_mut().add(&opinion, fields)?;
    Ok(Some(group))
}

fn add_text<'call>(
    call: &'call Call,
    group: Option<Group<'call>>,
    row: Option<(TextPrefix, Fields)>,
) -> Result<Option<Group<'call>>> {
    let Some((body, fields)) = row else { return Ok(group) };
    let version = || Version::resolve(None, None);
    let group = State::of(call, group, || empty_sketch(version()?.origin.clone()).map(Audit::new))?;
    let mut state = group.get().borrow_mut();
    if state.version.is_none() {
        state.version = Some(version()?);
    }
    state.waiting_bytes +=
        body.0.len() + fields.checked.iter().chain(&fields.group).map(String::len).sum::<usize>();
    state.waiting.push((body, fields));
    if state.waiting.len() >= runtime::batch_rows() {
        state.score_waiting()
    } else {
        state.claim_memory()
    }?;
    Ok(Some(group))
}

fn enn_audit_opinion<'call>(
    call: &'call Call,
    state: Option<Group<'call>>,
    opinion: Option<Opinion>,
    checked: Option<String>,
    group: Option<String>,
) -> Result<Option<Group<'call>>> {
    add_opinion(call, state, opinion.zip(Some(Fields { checked, group, weight: Weight::ONE })))
}

fn enn_audit_text<'call>(
    call: &'call Call,
    state: Option<Group<'call>>,
    body: Option<TextPrefix>,
    checked: Option<String>,
    group: Option<String>,
) -> Result<Option<Group<'call>>> {
    add_text(call, state, body.zip(Some(Fields { checked, group, weight: Weight::ONE })))
}

fn enn_audit_opinion_any<'call>(
    call: &'call Call,
    state: Option<Group<'call>>,
    opinion: Option<Opinion>,
    checked: Option<Printed>,
    group: Option<Printed>,
    weight: Option<f64>,
) -> Result<Option<Group<'call>>> {
    add_opinion(call, state, opinion.zip(Fields::of(call, checked, group, weight)?))
}

fn enn_audit_text_any<'call>(
    call: &'call Call,
    state: Option<Group<'call>>,
    body: Option<TextPrefix>,
    checked: Option<Printed>,
    group: Option<Printed>,
    weight: Option<f64>,
) -> Result<Option<Group<'call>>> {
    add_text(call, state, body.zip(Fields::of(call, checked, group, weight)?))
}

fn enn_audit_audit<'call>(
    call: &'call Call,
    group: Option<Group<'call>>,
    other: Option<Borrowed<Audit>>,
) -> Result<Option<Group<'call>>> {
    let Some(other) = other else { return Ok(group) };
    State::merged(call, group, other.read(read_audit)?)
}

fn enn_combine_audits<'call>(
    call: &'call Call,
    group: Option<Group<'call>>,
    other: Option<Group>,
) -> Result<Option<Group<'call>>> {
    let Some(other) = other else { return Ok(group) };
    State::merged(call, group, State::settled(&other)?)
}

fn enn_serialize_audit(group: Group) -> Result<Encoded<Bytea>> {
    Ok(Encoded::new(State::settled(&group)?.to_bytes()?))
}

fn enn_deserialize_audit<'call>(
    call: &'call Call,
    bytes: Borrowed<Bytea>,
    _: Option<Unused>,
) -> Result<Group<'call>> {
    Ok(Internal::for_row(call, State::new(bytes.read(read_audit)?, None)))
}

fn enn_finish_audit(group: Group) -> Result<Encoded<Audit>> {
    let audit = State::settled(&group)?;
    audit.require_random_sample()?;
    Ok(Encoded::new(audit.to_bytes()?))
}

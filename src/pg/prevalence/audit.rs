//! The type `prevalence_audit`, the aggregate `enn_audit`, and `enn_adjust`.

use std::cell::RefCell;
use std::rc::Rc;

use super::remarks;
use super::sketch::{read_sketch, storable, write_sketch};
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
use crate::prevalence::{Audit, FinishedAudit, Sketch};

sql_type!(FinishedAudit = "prevalence_audit");

export!(enn_audit_in, enn_audit_out, enn_audit_receive, enn_adjust);
export!(enn_audit_opinion, enn_audit_text, enn_audit_audit, enn_finish_audit);
export!(enn_audit_opinion_any, enn_audit_text_any);
export!(enn_combine_audits, enn_serialize_audit, enn_deserialize_audit);

fn read(bytes: &[u8], code: Code) -> Result<FinishedAudit> {
    FinishedAudit::from_bytes(bytes, &Interrupts).map_err(Error::coded(code))
}

fn write_from_outside(finished: FinishedAudit) -> Result<Encoded<FinishedAudit>> {
    storable(finished.audit.totals());
    Ok(Encoded::new(finished.to_bytes()?))
}

fn enn_audit_in(text: Literal) -> Result<Encoded<FinishedAudit>> {
    let parsed = FinishedAudit::from_text_watched(&text.0, &Interrupts);
    write_from_outside(parsed.map_err(Error::coded(Code::ERRCODE_INVALID_TEXT_REPRESENTATION))?)
}

fn enn_audit_out(stored: Borrowed<FinishedAudit>) -> Result<Literal<'static>> {
    Ok(Literal(stored.read(|bytes| read(bytes, Code::ERRCODE_DATA_CORRUPTED))?.to_string().into()))
}

fn enn_audit_receive(bytes: Received) -> Result<Encoded<FinishedAudit>> {
    write_from_outside(read(bytes.0, Code::ERRCODE_INVALID_BINARY_REPRESENTATION)?)
}

fn enn_adjust(sketch: Borrowed<Sketch>, audit: Borrowed<FinishedAudit>) -> Result<Encoded<Sketch>> {
    let sketch = read_sketch(&sketch)?;
    let adjusted = audit.read(|bytes| FinishedAudit::adjust(bytes, sketch))?;
    remarks::on_format_1(&adjusted);
    write_sketch(&adjusted)
}

/// An audit of no rows that can take this opinion.
fn audit_for(opinion: &Opinion) -> Result<Audit> {
    sketch_for(opinion.origin().cloned(), opinion.dirichlet().classes()).map(Audit::new)
}

/// A row's true label, if it was checked, and its group.
type Fields = (Option<String>, Option<String>);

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

    fn add(&mut self, opinion: &Opinion, (checked, group): Fields) -> Result<()> {
        if !self.audit.knows(opinion) {
            self.audit.merge(&audit_for(opinion)?)?;
        }
        let checked = checked.as_deref().filter(|it| !self.audit.totals().labels().is_absent(it));
        self.audit.add(opinion, checked, group.as_deref())?;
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
            .map_or(Ok(()), |memory| memory.cover(bytes, self.audit.totals().labels().len()))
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

fn enn_audit_opinion<'call>(
    call: &'call Call,
    group: Option<Group<'call>>,
    opinion: Option<Opinion>,
    checked: Option<String>,
    group_id: Option<String>,
) -> Result<Option<Group<'call>>> {
    let Some(opinion) = opinion else { return Ok(group) };
    let group = State::of(call, group, || audit_for(&opinion))?;
    group.get().borrow_mut().add(&opinion, (checked, group_id))?;
    Ok(Some(group))
}

fn enn_audit_text<'call>(
    call: &'call Call,
    group: Option<Group<'call>>,
    body: Option<TextPrefix>,
    checked: Option<String>,
    group_id: Option<String>,
) -> Result<Option<Group<'call>>> {
    let Some(body) = body else { return Ok(group) };
    let version = || Version::resolve(None, None);
    let group = State::of(call, group, || empty_sketch(version()?.origin.clone()).map(Audit::new))?;
    let mut state = group.get().borrow_mut();
    if state.version.is_none() {
        state.version = Some(version()?);
    }
    state.waiting_bytes += body.0.len()
        + [&checked, &group_id].map(|it| it.as_ref().map_or(0, String::len)).iter().sum::<usize>();
    state.waiting.push((body, (checked, group_id)));
    if state.waiting.len() >= runtime::batch_rows() {
        state.score_waiting()
    } else {
        state.claim_memory()
    }?;
    Ok(Some(group))
}

fn enn_audit_opinion_any<'call>(
    call: &'call Call,
    group: Option<Group<'call>>,
    opinion: Option<Opinion>,
    checked: Option<Printed>,
    group_id: Option<Printed>,
) -> Result<Option<Group<'call>>> {
    enn_audit_opinion(call, group, opinion, checked.map(|it| it.text), group_name(group_id)?)
}

fn enn_audit_text_any<'call>(
    call: &'call Call,
    group: Option<Group<'call>>,
    body: Option<TextPrefix>,
    checked: Option<Printed>,
    group_id: Option<Printed>,
) -> Result<Option<Group<'call>>> {
    enn_audit_text(call, group, body, checked.map(|it| it.text), group_name(group_id)?)
}

/// A float or a `numeric` in the place of the group is more likely a weight.
fn group_name(group_id: Option<Printed>) -> Result<Option<String>> {
    if group_id.as_ref().is_some_and(|it| it.is_fractional) {
        let message = "the group of an audit cannot be a float or a numeric";
        return Err(
            Error::new(Code::ERRCODE_DATATYPE_MISMATCH, message).with_hint("Cast it to text.")
        );
    }
    Ok(group_id.map(|it| it.text))
}

fn enn_audit_audit<'call>(
    call: &'call Call,
    group: Option<Group<'call>>,
    other: Option<Borrowed<FinishedAudit>>,
) -> Result<Option<Group<'call>>> {
    let Some(other) = other else { return Ok(group) };
    State::merged(call, group, other.read(|bytes| read(bytes, Code::ERRCODE_DATA_CORRUPTED))?.audit)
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
    Ok(Encoded::new(State::settled(&group)?.unfitted().to_bytes()?))
}

fn enn_deserialize_audit<'call>(
    call: &'call Call,
    bytes: Borrowed<Bytea>,
    _: Option<Unused>,
) -> Result<Group<'call>> {
    let finished = bytes.read(|bytes| read(bytes, Code::ERRCODE_DATA_CORRUPTED))?;
    Ok(Internal::for_row(call, State::new(finished.audit, None)))
}

fn enn_finish_audit(group: Group) -> Result<Encoded<FinishedAudit>> {
    Ok(Encoded::new(State::settled(&group)?.finish(&Interrupts)?.to_bytes()?))
}

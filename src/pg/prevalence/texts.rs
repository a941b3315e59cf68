//! The aggregates over text.
//!
//! The groups of one aggregate share a queue of texts, so that batches stay full however small and
//! interleaved the groups are. The queue is scored when it is full, and before any state is read.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::request::{Request, answer, merge, require_same};
use super::sketch::{unpack, write_sketch};
use super::{EstimateRow, empty_sketch, estimate_record};
use crate::opinion::Opinion;
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::labels::with_hint_on_models;
use crate::pg::scorer::TextPrefix;
use crate::pg::server::aggregate::{GroupMemory, Internal, Unused};
use crate::pg::server::call::{Call, export};
use crate::pg::server::rows::Record;
use crate::pg::server::value::{Borrowed, Bytea, Encoded};
use crate::pg::{runtime, scorer};
use crate::prevalence::{Accumulator, Sketch, Weight};
use crate::support::memory;

export!(
    enn_add_text,
    enn_add_weighted_text,
    enn_combine_texts,
    enn_serialize_texts,
    enn_deserialize_texts
);
export!(enn_texts_estimate, enn_texts_sketch);

struct Group {
    state: RefCell<Accumulator>,
    /// Some of the group's rows may be waiting in this queue. A state that came from a parallel
    /// worker has none.
    queue: Option<Rc<Queue>>,
    /// It is `None` for a state that came from a worker, which is merged and dropped at once.
    memory: Option<GroupMemory>,
}

/// The texts that wait to be scored by one version. Its references to groups are weak, because the
/// server drops a group whose result it will not need, as under LIMIT.
struct Queue {
    version: Rc<Version>,
    waiting: RefCell<Vec<Waiting>>,
}

type Waiting = (Weak<Group>, Weight, TextPrefix);

impl Queue {
    /// Finds the queue of this aggregate in this plan. PL/pgSQL can run one plan under many
    /// snapshots.
    fn of(call: &Call) -> Result<Rc<Self>> {
        let version = Version::resolve(None, None)?;
        let known = call.call_site::<RefCell<Weak<Self>>>()?;
        let current =
            known.borrow().upgrade().filter(|queue| queue.version.origin == version.origin);
        let queue =
            current.unwrap_or_else(|| Rc::new(Self { version, waiting: RefCell::default() }));
        known.replace(Rc::downgrade(&queue));
        Ok(queue)
    }

    fn push(&self, group: &Rc<Group>, body: TextPrefix, weight: Weight) -> Result<()> {
        if let Some(opinion) = scorer::known_opinion(&self.version, &body.0)? {
            return group.add(&opinion, weight);
        }
        self.waiting.borrow_mut().push((Rc::downgrade(group), weight, body));
        if self.waiting.borrow().len() < runtime::batch_rows() { Ok(()) } else { self.score() }
    }

    fn score(&self) -> Result<()> {
        let live = |(group, weight, body): Waiting| Some(((group.upgrade()?, weight), body));
        let (groups, bodies): (Vec<_>, Vec<_>) =
            self.waiting.take().into_iter().filter_map(live).unzip();
        if groups.is_empty() {
            return Ok(());
        }
        for ((group, weight), opinion) in
            groups.iter().zip(scorer::opinions(&self.version, &bodies)?)
        {
            group.add(&opinion, *weight)?;
        }
        Ok(())
    }
}

impl Group {
    /// Makes the state of a new group.
    fn keep(
        call: &Call,
        state: Accumulator,
        queue: Option<Rc<Queue>>,
    ) -> Result<Internal<'_, Self>> {
        let (state, memory) = (RefCell::new(state), Some(GroupMemory::of(call)?));
        let group = Self { state, queue, memory };
        group.claim_memory()?;
        Internal::for_group(call, group)
    }

    fn add(&self, opinion: &Opinion, weight: Weight) -> Result<()> {
        self.state.borrow_mut().sketch.add(opinion, weight)?;
        self.claim_memory()
    }

    fn claim_memory(&self) -> Result<()> {
        let sketch = &self.state.borrow().sketch;
        self.memory
            .as_ref()
            .map_or(Ok(()), |it| it.cover(sketch.heap_bytes(), sketch.labels().len()))
    }

    /// Lends the state with every row counted.
    fn settled<T>(&self, read: impl FnOnce(&Accumulator) -> Result<T>) -> Result<T> {
        self.queue.as_ref().map_or(Ok(()), |queue| queue.score())?;
        memory::require(
            "finish the group",
            4 * self.memory.as_ref().map_or(0, GroupMemory::claimed_bytes),
        )?;
        read(&self.state.borrow())
    }
}

fn enn_add_text<'call>(
    call: &'call Call,
    group: Option<Internal<'call, Group>>,
    body: Option<TextPrefix>,
    label: Option<String>,
    level: Option<f64>,
) -> Result<Option<Internal<'call, Group>>> {
    add_text(call, group, Request { label, level }, body.zip(Some(Weight::ONE)))
}

fn enn_add_weighted_text<'call>(
    call: &'call Call,
    group: Option<Internal<'call, Group>>,
    body: Option<TextPrefix>,
    weight: Option<f64>,
) -> Result<Option<Internal<'call, Group>>> {
    add_text(call, group, Request::default(), body.zip(Weight::new(weight.unwrap_or(0.0))?))
}

fn add_text<'call>(
    call: &'call Call,
    group: Option<Internal<'call, Group>>,
    asked: Request,
    row: Option<(TextPrefix, Weight)>,
) -> Result<Option<Internal<'call, Group>>> {
    let request = asked.to_bytes()?;
    let Some((body, weight)) = row else { return Ok(group) };
    let group = match group {
        Some(group) => group,
        None => {
            let queue = Queue::of(call)?;
            let sketch = empty_sketch(queue.version.origin.clone())?;
            // A mistyped label should not have to wait until every row is scored.
            asked
                .label
                .map(|label| sketch.class_of(Some(&label)))
                .transpose()
                .map_err(with_hint_on_models)?;
            Group::keep(call, Accumulator { request: request.clone(), sketch }, Some(queue))?
        }
    };
    require_same(&group.get().state.borrow(), &request)?;
    if let Some(queue) = &group.get().queue {
        queue.push(group.get(), body, weight)?;
    }
    Ok(Some(group))
}

fn enn_combine_texts<'call>(
    call: &'call Call,
    group: Option<Internal<'call, Group>>,
    other: Option<Internal<Group>>,
) -> Result<Option<Internal<'call, Group>>> {
    let Some(other) = other else { return Ok(group) };
    other.get().settled(|other| match group {
        Some(group) => {
            merge(&mut group.get().state.borrow_mut(), other)?;
            group.get().claim_memory()?;
            Ok(Some(group))
        }
        None => Group::keep(call, other.clone(), None).map(Some),
    })
}

fn enn_serialize_texts(group: Internal<Group>) -> Result<Encoded<Bytea>> {
    group.get().settled(|state| Ok(Encoded::new(state.pack()?)))
}

fn enn_deserialize_texts<'call>(
    call: &'call Call,
    bytes: Borrowed<Bytea>,
    _: Option<Unused>,
) -> Result<Internal<'call, Group>> {
    let state = RefCell::new(bytes.read(unpack)?);
    let group = Group { state, queue: None, memory: None };
    Ok(Internal::for_row(call, group))
}

fn enn_texts_estimate(group: Internal<Group>) -> Result<Record<EstimateRow>> {
    estimate_record(Some(group.get().settled(answer)))
}

fn enn_texts_sketch(group: Internal<Group>) -> Result<Encoded<Sketch>> {
    group.get().settled(|state| write_sketch(&state.sketch))
}

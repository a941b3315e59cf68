//! The aggregates over text.
//!
//! The groups of one aggregate share a queue of texts, so that batches stay full however small and
//! interleaved the groups are. The queue is scored when it is full, and before any state is read.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::request::{Request, answer, merge, require_same};
use super::{EstimateRow, empty_sketch, estimate_record};
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::scoring::Body;
use crate::pg::server::aggregate::{Borrowed, Internal, call_site};
use crate::pg::server::call::{Call, export};
use crate::pg::server::rows::Record;
use crate::pg::server::value::Bytes;
use crate::pg::{batching, engine};
use crate::prevalence::Accumulator;

/// About what a group's sketch occupies, for each class.
const BYTES_PER_CLASS: usize = 1024;

export!(enn_add_text, enn_combine_texts, enn_serialize_texts, enn_deserialize_texts);
export!(enn_texts_estimate, enn_texts_sketch);

struct Group {
    state: RefCell<Accumulator>,
    /// Where some of its rows may be waiting. None for a state that came from a worker.
    queue: Option<Rc<Queue>>,
}

/// Texts for one version. The server drops a group whose result it will not need, as under LIMIT.
struct Queue {
    version: Rc<Version>,
    waiting: RefCell<Vec<(Weak<Group>, Body)>>,
}

impl Queue {
    /// The queue of this aggregate in this plan. PL/pgSQL can run one plan under many snapshots.
    fn of(call: &Call) -> Result<Rc<Self>> {
        let version = Version::resolve(None, None)?;
        let known = call_site::<RefCell<Weak<Self>>>(call);
        let current =
            known.borrow().upgrade().filter(|queue| queue.version.origin == version.origin);
        let queue =
            current.unwrap_or_else(|| Rc::new(Self { version, waiting: RefCell::default() }));
        known.replace(Rc::downgrade(&queue));
        Ok(queue)
    }

    fn push(&self, group: &Rc<Group>, body: Body) -> Result<()> {
        if let Some(opinion) = batching::opinion(&self.version, &body.0)? {
            return Ok(group.state.borrow_mut().sketch.add(&opinion)?);
        }
        self.waiting.borrow_mut().push((Rc::downgrade(group), body));
        if self.waiting.borrow().len() < engine::batch_rows() { Ok(()) } else { self.score() }
    }

    fn score(&self) -> Result<()> {
        let live = |(group, body): (Weak<Group>, Body)| Some((group.upgrade()?, body));
        let (groups, bodies): (Vec<_>, Vec<_>) =
            self.waiting.take().into_iter().filter_map(live).unzip();
        if groups.is_empty() {
            return Ok(());
        }
        for (group, opinion) in groups.iter().zip(engine::opinions(&self.version, &bodies)?) {
            group.state.borrow_mut().sketch.add(&opinion)?;
        }
        Ok(())
    }
}

impl Group {
    fn keep(call: &Call, state: Accumulator, queue: Option<Rc<Queue>>) -> Result<Internal<Self>> {
        let weight = BYTES_PER_CLASS * state.sketch.labels().len();
        Internal::for_group(call, Self { state: RefCell::new(state), queue }, weight)
    }

    /// Lends the state with every row counted.
    fn settled<T>(&self, read: impl FnOnce(&Accumulator) -> Result<T>) -> Result<T> {
        self.queue.as_ref().map_or(Ok(()), |queue| queue.score())?;
        read(&self.state.borrow())
    }
}

fn enn_add_text(
    call: &Call,
    group: Option<Internal<Group>>,
    body: Option<Body>,
    label: Option<String>,
    level: Option<f64>,
) -> Result<Option<Internal<Group>>> {
    let asked = Request { label, level };
    let request = asked.to_bytes()?;
    let Some(body) = body else { return Ok(group) };
    let group = match group {
        Some(group) => group,
        None => {
            let queue = Queue::of(call)?;
            let sketch = empty_sketch(queue.version.origin.clone())?;
            // A mistyped label should not have to wait until every row is scored.
            asked.label.map(|label| sketch.class_of(Some(&label))).transpose()?;
            Group::keep(call, Accumulator { request: request.clone(), sketch }, Some(queue))?
        }
    };
    require_same(&group.get().state.borrow(), &request)?;
    if let Some(queue) = &group.get().queue {
        queue.push(group.get(), body)?;
    }
    Ok(Some(group))
}

fn enn_combine_texts(
    call: &Call,
    group: Option<Internal<Group>>,
    other: Option<Internal<Group>>,
) -> Result<Option<Internal<Group>>> {
    let Some(other) = other else { return Ok(group) };
    other.get().settled(|other| match group {
        Some(group) => {
            merge(&mut group.get().state.borrow_mut(), other)?;
            Ok(Some(group))
        }
        None => Group::keep(call, other.clone(), None).map(Some),
    })
}

fn enn_serialize_texts(group: Internal<Group>) -> Result<Bytes> {
    group.get().settled(|state| Ok(Bytes(state.pack()?)))
}

fn enn_deserialize_texts(bytes: Borrowed) -> Result<Internal<Group>> {
    let state = RefCell::new(bytes.read(Accumulator::unpack)?);
    Ok(Internal::for_row(Group { state, queue: None }))
}

fn enn_texts_estimate(group: Internal<Group>) -> Result<Record<EstimateRow>> {
    estimate_record(Some(group.get().settled(answer)))
}

fn enn_texts_sketch(group: Internal<Group>) -> Result<Bytes> {
    group.get().settled(|state| Ok(Bytes(state.sketch.to_bytes()?)))
}

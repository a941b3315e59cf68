//! The node that EXPLAIN shows as `Custom Scan (EnnBatch)`: as a path, as a plan, and running.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::{CStr, c_int};
use std::ptr;
use std::rc::Rc;

use pgrx::pg_sys::{self, CustomScanState, List, NodeTag, Path, TupleTableSlot};
use pgrx::{PgMemoryContexts, pg_guard};

use super::announced::{Announcement, announce};
use super::expression::{Expression, Scoring, items};
use crate::pg::engine;
use crate::pg::scoring::Body;
use crate::pg::server::value::FromSql;

const NAME: &CStr = c"EnnBatch";
/// Wide rows fill a batch sooner.
const MOST_BYTES: usize = 4 << 20;

/// How far to read ahead, which is work lost if the query stops.
#[derive(Clone, Copy)]
pub enum Pace {
    /// As many rows as were already returned.
    Eager = 1,
    /// A thirty-second of those, for a query with a LIMIT.
    Cautious = 32,
}

struct Methods<T>(T);

// SAFETY: the tables hold only function pointers and a static name, and are never changed.
unsafe impl<T> Sync for Methods<T> {}

static PATH: Methods<pg_sys::CustomPathMethods> = Methods(pg_sys::CustomPathMethods {
    CustomName: NAME.as_ptr(),
    PlanCustomPath: Some(plan),
    ReparameterizeCustomPathByChild: None,
});
static PLAN: Methods<pg_sys::CustomScanMethods> = Methods(pg_sys::CustomScanMethods {
    CustomName: NAME.as_ptr(),
    CreateCustomScanState: Some(create),
});
static RUNNING: Methods<pg_sys::CustomExecMethods> = Methods(pg_sys::CustomExecMethods {
    CustomName: NAME.as_ptr(),
    BeginCustomScan: Some(begin),
    ExecCustomScan: Some(next),
    EndCustomScan: Some(end),
    ReScanCustomScan: Some(rescan),
    // SAFETY: the other methods are optional, and zero is `None`.
    ..unsafe { std::mem::zeroed() }
});

/// By which a parallel worker finds the node.
pub fn register() {
    // SAFETY: the table is static.
    unsafe { pg_sys::RegisterCustomScanMethods(&PLAN.0) }
}

/// In the planner's or the executor's memory.
fn allocate<T>(value: T) -> *mut T {
    // SAFETY: `palloc` returns aligned memory of the size asked for.
    unsafe {
        let place = pg_sys::palloc(size_of::<T>()).cast::<T>();
        place.write(value);
        place
    }
}

fn list<T>(pointers: impl IntoIterator<Item = *mut T>) -> *mut List {
    // SAFETY: `lappend` starts a list when given none, and does not follow the pointer.
    pointers
        .into_iter()
        .fold(ptr::null_mut(), |list, item| unsafe { pg_sys::lappend(list, item.cast()) })
}

/// # Safety
/// `input` is a live path without parameters.
pub unsafe fn above(input: *mut Path, calls: &[Scoring], pace: Pace) -> *mut Path {
    let distinct = calls.iter().enumerate().filter(|(i, call)| !calls[..*i].contains(call));
    // SAFETY: the caller vouches for the path.
    let (path, pace) = unsafe { (*input, pg_sys::makeInteger(pace as c_int)) };
    #[allow(clippy::needless_update, reason = "PostgreSQL 17 added a field")]
    let node = pg_sys::CustomPath {
        path: Path {
            type_: NodeTag::T_CustomPath,
            pathtype: NodeTag::T_CustomScan,
            parallel_aware: false,
            ..path
        },
        flags: pg_sys::CUSTOMPATH_SUPPORT_PROJECTION,
        custom_paths: list([input]),
        custom_private: list([pace.cast(), list(distinct.map(|(_, call)| call.text.node()))]),
        methods: &PATH.0,
        ..Default::default()
    };
    allocate(node).cast()
}

/// The input's conditions, from the first that scores, move up here in the same order.
#[pg_guard]
unsafe extern "C-unwind" fn plan(
    _root: *mut pg_sys::PlannerInfo,
    _relation: *mut pg_sys::RelOptInfo,
    path: *mut pg_sys::CustomPath,
    columns: *mut List,
    _conditions: *mut List,
    inputs: *mut List,
) -> *mut pg_sys::Plan {
    // SAFETY: the path is one that `above` made, and the server has planned its only input.
    unsafe {
        let input = &mut *items::<pg_sys::Plan>(inputs)[0];
        let private = items::<List>((*path).custom_private);
        let mut staying = Expression::all(input.qual);
        let first_scoring = staying.iter().position(|it| !it.scoring_calls(&[]).is_empty());
        let moving = staying.split_off(first_scoring.unwrap_or(staying.len()));
        input.qual = list(staying.into_iter().map(Expression::node));
        let read = moving.iter().flat_map(|condition| condition.columns()).map(Expression::node);
        input.targetlist = pg_sys::add_to_flat_tlist(input.targetlist, list(read));

        let mut node = pg_sys::CustomScan {
            flags: (*path).flags,
            custom_scan_tlist: pg_sys::copyObjectImpl(input.targetlist.cast()).cast(),
            custom_private: list([private[0]]),
            custom_exprs: private[1],
            methods: &PLAN.0,
            ..Default::default()
        };
        node.scan.plan = pg_sys::Plan {
            type_: NodeTag::T_CustomScan,
            targetlist: columns,
            qual: list(moving.into_iter().map(Expression::node)),
            lefttree: input,
            ..Default::default()
        };
        allocate(node).cast()
    }
}

#[repr(C)]
struct State {
    scan: CustomScanState,
    ahead: *mut Ahead,
}

struct Ahead {
    texts: Vec<*mut pg_sys::ExprState>,
    /// Holds the rows.
    memory: pg_sys::MemoryContext,
    rows: VecDeque<pg_sys::HeapTuple>,
    announcements: Vec<Rc<Announcement>>,
    pace: usize,
    rows_read: usize,
    input_ended: bool,
}

#[pg_guard]
unsafe extern "C-unwind" fn create(_plan: *mut pg_sys::CustomScan) -> *mut pg_sys::Node {
    let mut scan = CustomScanState { methods: &RUNNING.0, ..Default::default() };
    scan.ss.ps.type_ = NodeTag::T_CustomScanState;
    allocate(State { scan, ahead: ptr::null_mut() }).cast()
}

#[pg_guard]
unsafe extern "C-unwind" fn begin(
    node: *mut CustomScanState,
    query: *mut pg_sys::EState,
    flags: c_int,
) {
    // SAFETY: the node is a `State` of a plan that `plan` made. The query's memory is current.
    unsafe {
        let own = &raw mut (*node).ss.ps;
        let plan = &*(*own).plan.cast::<pg_sys::CustomScan>();
        (*own).lefttree = pg_sys::ExecInitNode(plan.scan.plan.lefttree, query, flags);
        let ahead = Ahead {
            texts: items(pg_sys::ExecInitExprList(plan.custom_exprs, own)),
            memory: (*pg_sys::CreateExprContext(query)).ecxt_per_tuple_memory,
            rows: VecDeque::new(),
            announcements: Vec::new(),
            pace: (*items::<pg_sys::Integer>(plan.custom_private)[0]).ival as usize,
            rows_read: 0,
            input_ended: false,
        };
        (*node.cast::<State>()).ahead =
            PgMemoryContexts::CurrentMemoryContext.leak_and_drop_on_delete(ahead);
    }
}

/// Not through `ExecScan`: when an update rechecks a row, that row must come from the input.
#[pg_guard]
unsafe extern "C-unwind" fn next(node: *mut CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: `begin` has run. A row stays in `memory` until the one after it is asked for.
    unsafe {
        let (ahead, scan) = (&mut *(*node.cast::<State>()).ahead, &raw mut (*node).ss);
        let context = (*scan).ps.ps_ExprContext;
        loop {
            pg_sys::check_for_interrupts!();
            if ahead.rows.is_empty() {
                ahead.read(scan);
            }
            let Some(row) = ahead.rows.pop_front() else { return ptr::null_mut() };
            present(scan, row);
            if pg_sys::ExecQual((*scan).ps.qual, context) {
                let projection = (*scan).ps.ps_ProjInfo;
                return if projection.is_null() {
                    (*scan).ss_ScanTupleSlot
                } else {
                    pg_sys::ExecProject(projection)
                };
            }
            if let Some(counts) = (*scan).ps.instrument.as_mut() {
                counts.nfiltered1 += 1.0;
            }
        }
    }
}

/// Makes `row` the one that the node's expressions read.
unsafe fn present(scan: *mut pg_sys::ScanState, row: pg_sys::HeapTuple) {
    // SAFETY: the node is running, and its slot has the shape of the input's rows.
    unsafe {
        let context = (*scan).ps.ps_ExprContext;
        pg_sys::MemoryContextReset((*context).ecxt_per_tuple_memory);
        pg_sys::ExecForceStoreHeapTuple(row, (*scan).ss_ScanTupleSlot, false);
        (*context).ecxt_scantuple = (*scan).ss_ScanTupleSlot;
    }
}

impl Ahead {
    unsafe fn read(&mut self, scan: *mut pg_sys::ScanState) {
        let wanted = (self.rows_read / self.pace).clamp(1, engine::batch_rows());
        let (mut texts, mut bytes) = (vec![Vec::new(); self.texts.len()], 0);
        self.announcements.clear();
        // SAFETY: the node is running, no earlier row is in use, and each expression gives text.
        unsafe {
            pg_sys::ExecClearTuple((*scan).ss_ScanTupleSlot);
            pg_sys::MemoryContextReset(self.memory);
            while !self.input_ended && self.rows.len() < wanted && bytes < MOST_BYTES {
                let slot = pg_sys::ExecProcNode((*scan).ps.lefttree);
                self.input_ended = slot
                    .as_ref()
                    .is_none_or(|it| u32::from(it.tts_flags) & pg_sys::TTS_FLAG_EMPTY != 0);
                if self.input_ended {
                    break;
                }
                let before = pg_sys::MemoryContextSwitchTo(self.memory);
                let row = pg_sys::ExecCopySlotHeapTuple(slot);
                pg_sys::MemoryContextSwitchTo(before);
                present(scan, row);
                for (&expression, texts) in self.texts.iter().zip(&mut texts) {
                    let mut is_null = false;
                    let text = pg_sys::ExecEvalExprSwitchContext(
                        expression,
                        (*scan).ps.ps_ExprContext,
                        &mut is_null,
                    );
                    if !is_null && let Ok(body) = Body::from_datum(text) {
                        bytes += body.0.len();
                        texts.push(body.0);
                    }
                }
                bytes += (*row).t_len as usize;
                self.rows.push_back(row);
            }
        }
        self.rows_read += self.rows.len();
        self.announcements
            .extend(texts.into_iter().filter(|texts| !texts.is_empty()).map(announce));
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: `begin` has run. An input whose parameters changed starts again by itself.
    unsafe {
        let (ahead, input) = (&mut *(*node.cast::<State>()).ahead, (*node).ss.ps.lefttree);
        ahead.rows.clear();
        (ahead.rows_read, ahead.input_ended) = (0, false);
        if (*input).chgParam.is_null() {
            pg_sys::ExecReScan(input);
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn end(node: *mut CustomScanState) {
    // SAFETY: `begin` has started the input.
    unsafe { pg_sys::ExecEndNode((*node).ss.ps.lefttree) }
}

//! The node that EXPLAIN shows as `Custom Scan (EnnBatch)`: as a path, as a plan, and running.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::{CStr, c_int};
use std::ptr;
use std::rc::Rc;

use pgrx::pg_sys::{self, CustomScanState, List, NodeTag, TupleTableSlot};
use pgrx::{PgMemoryContexts, pg_guard};

use super::demand::{Demand, Limit};
use super::expression::{Expression, ScoringCall};
use super::list::{allocate, items, list};
use super::path::Path;
use crate::pg::runtime;
use crate::pg::scorer::{Announcement, TextPrefix};
use crate::pg::server::value::FromSql;

const NAME: &CStr = c"EnnBatch";
/// A batch ends once its rows take this much memory, however few they are.
const MAX_BATCH_BYTES: usize = 4 << 20;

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

/// Registers the node by name, so that a parallel worker can read a plan that has it.
pub fn register() {
    // SAFETY: the table is static.
    unsafe { pg_sys::RegisterCustomScanMethods(&PLAN.0) }
}

/// Puts the node above `input`, which must not be a parameterised path.
pub fn above(input: Path, calls: &[ScoringCall], demand: Demand) -> Path {
    let distinct = calls.iter().enumerate().filter(|(i, call)| !calls[..*i].contains(call));
    let texts = distinct.map(|(_, call)| call.text);
    let limit = match demand.limit {
        Limit::Known { count, offset } => Vec::from_iter([count].into_iter().chain(offset)),
        Limit::None | Limit::Unknown => Vec::new(),
    };
    // The plan keeps these numbers, and one list of expressions: the limit's, then the texts.
    let numbers = [demand.read_ahead as c_int, demand.may_stop.into(), limit.len() as c_int];
    let expressions = list(limit.into_iter().chain(texts).map(Expression::node));
    // SAFETY: the path is alive, and making a node only allocates.
    let (path, numbers) = unsafe { (*input.pointer(), numbers.map(|n| pg_sys::makeInteger(n))) };
    #[allow(clippy::needless_update, reason = "PostgreSQL 17 added a field")]
    let node = pg_sys::CustomPath {
        path: pg_sys::Path {
            type_: NodeTag::T_CustomPath,
            pathtype: NodeTag::T_CustomScan,
            parallel_aware: false,
            ..path
        },
        flags: pg_sys::CUSTOMPATH_SUPPORT_PROJECTION,
        custom_paths: list([input.pointer()]),
        custom_private: list([list(numbers), expressions]),
        methods: &PATH.0,
        ..Default::default()
    };
    // SAFETY: the new path lives in the planner's memory.
    unsafe { Path::new(allocate(node).cast()) }
}

/// Makes the plan. The input's conditions, from the first that scores, move up into the node and
/// keep their order.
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
            custom_private: private[0],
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

/// The rows that were read and not yet returned, and what decides how many more to read.
struct Ahead {
    texts: Vec<*mut pg_sys::ExprState>,
    /// The count and the offset of a LIMIT above the node, or nothing.
    limit: Vec<*mut pg_sys::ExprState>,
    /// The rows that the LIMIT can still ask for.
    rows_left: usize,
    /// The memory context that holds the rows.
    memory: pg_sys::MemoryContext,
    rows: VecDeque<pg_sys::HeapTuple>,
    announcements: Vec<Rc<Announcement>>,
    /// One row is read ahead for this many that were returned.
    read_ahead: usize,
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
        let numbers = items::<pg_sys::Integer>(plan.custom_private);
        let [read_ahead, may_stop, limit_terms] = [0, 1, 2].map(|i| (*numbers[i]).ival as usize);
        // Rows that were read in vain would still conflict with other serializable transactions.
        let is_noticed =
            may_stop == 1 && pg_sys::XactIsoLevel == pg_sys::XACT_SERIALIZABLE as c_int;
        let mut limit = items(pg_sys::ExecInitExprList(plan.custom_exprs, own));
        let ahead = Ahead {
            texts: limit.split_off(limit_terms),
            limit,
            rows_left: usize::MAX,
            memory: (*pg_sys::CreateExprContext(query)).ecxt_per_tuple_memory,
            rows: VecDeque::new(),
            announcements: Vec::new(),
            read_ahead: if is_noticed { usize::MAX } else { read_ahead },
            rows_read: 0,
            input_ended: false,
        };
        (*node.cast::<State>()).ahead =
            PgMemoryContexts::CurrentMemoryContext.leak_and_drop_on_delete(ahead);
    }
}

/// This does not use `ExecScan`, because a row that an update rechecks must come from the input.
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

/// The value of one of the node's expressions, or `None` for NULL.
///
/// # Safety
/// The node is running, and holds a row if the expression reads one.
unsafe fn evaluate(
    expression: *mut pg_sys::ExprState,
    scan: *mut pg_sys::ScanState,
) -> Option<pg_sys::Datum> {
    let mut is_null = false;
    // SAFETY: the caller vouches for the node.
    let value = unsafe {
        pg_sys::ExecEvalExprSwitchContext(expression, (*scan).ps.ps_ExprContext, &mut is_null)
    };
    (!is_null).then_some(value)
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
    /// Tells the input how many rows the LIMIT above needs, as the executor would without the
    /// node. A sort then keeps only that many, and must not be asked for more.
    ///
    /// # Safety
    /// The node is running, and the `Limit` has computed and checked the same expressions.
    unsafe fn pass_limit_down(&mut self, scan: *mut pg_sys::ScanState) {
        // SAFETY: the caller vouches for the node, and each expression gives a bigint.
        unsafe {
            let value = |&term| evaluate(term, scan).map(|datum| datum.value() as i64);
            let terms: Vec<Option<i64>> = self.limit.iter().map(value).collect();
            // A NULL count means no limit, and a NULL offset means zero.
            let Some(&Some(count)) = terms.first() else { return };
            let Some(rows) = count.checked_add(terms.get(1).copied().flatten().unwrap_or(0)) else {
                return;
            };
            pg_sys::ExecSetTupleBound(rows, (*scan).ps.lefttree);
            self.rows_left = rows as usize;
        }
    }

    /// Reads the next batch, and announces its texts.
    ///
    /// # Safety
    /// The node is running, and has returned all the rows that it had.
    unsafe fn read(&mut self, scan: *mut pg_sys::ScanState) {
        if self.rows_read == 0 {
            // SAFETY: a `Limit` computes its expressions before it asks for a row.
            unsafe { self.pass_limit_down(scan) };
        }
        let wanted =
            (self.rows_read / self.read_ahead).min(self.rows_left).clamp(1, runtime::batch_rows());
        let (mut texts, mut bytes) = (vec![Vec::new(); self.texts.len()], 0);
        self.announcements.clear();
        // SAFETY: the node is running, no earlier row is in use, and each expression gives text.
        unsafe {
            pg_sys::ExecClearTuple((*scan).ss_ScanTupleSlot);
            pg_sys::MemoryContextReset(self.memory);
            while !self.input_ended && self.rows.len() < wanted && bytes < MAX_BATCH_BYTES {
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
                    if let Some(text) = evaluate(expression, scan)
                        && let Ok(body) = TextPrefix::from_datum(text)
                    {
                        bytes += body.0.len();
                        texts.push(Rc::from(body.0));
                    }
                }
                bytes += (*row).t_len as usize;
                self.rows.push_back(row);
            }
        }
        self.rows_read += self.rows.len();
        self.rows_left = self.rows_left.saturating_sub(self.rows.len());
        self.announcements
            .extend(texts.into_iter().filter(|texts| !texts.is_empty()).map(Announcement::new));
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: `begin` has run. An input whose parameters changed starts again by itself.
    unsafe {
        let (ahead, input) = (&mut *(*node.cast::<State>()).ahead, (*node).ss.ps.lefttree);
        ahead.rows.clear();
        (ahead.rows_read, ahead.rows_left, ahead.input_ended) = (0, usize::MAX, false);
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

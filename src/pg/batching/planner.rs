//! The planner's hooks, and what they learn of the query that is being planned.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use pgrx::pg_sys::{self, NodeTag, PlannerInfo, RelOptInfo};

use super::demand::{Demand, Limit, ReadAhead};
use super::expression;
use super::hazards::Inspector;
use super::list::{cells, items};
use super::node;
use super::path::Path;
use super::placement::{self, Query};
use crate::pg::server::text;
use crate::pg::settings;

static NEXT_PLANNER: OnceLock<pg_sys::planner_hook_type> = OnceLock::new();
static NEXT_UPPER_PATHS: OnceLock<pg_sys::create_upper_paths_hook_type> = OnceLock::new();

thread_local! {
    /// The query that the planner was last given, and whether it is a cursor's.
    static PLANNING: Cell<Option<(*mut pg_sys::Query, bool)>> = const { Cell::new(None) };
}

pub fn install() {
    node::register();
    // SAFETY: the library is being loaded, on the backend's own thread.
    unsafe {
        NEXT_PLANNER.get_or_init(|| pg_sys::planner_hook);
        pg_sys::planner_hook = Some(planner);
        NEXT_UPPER_PATHS.get_or_init(|| pg_sys::create_upper_paths_hook);
        pg_sys::create_upper_paths_hook = Some(upper_paths);
    }
}

/// Records whether the query is a cursor's, which the planner tells no later hook.
unsafe extern "C-unwind" fn planner(
    query: *mut pg_sys::Query,
    source: *const c_char,
    options: c_int,
    parameters: pg_sys::ParamListInfo,
) -> *mut pg_sys::PlannedStmt {
    // pgrx's binding would turn every planning error of the connection into a panic and back.
    unsafe extern "C-unwind" {
        fn standard_planner(
            query: *mut pg_sys::Query,
            source: *const c_char,
            options: c_int,
            parameters: pg_sys::ParamListInfo,
        ) -> *mut pg_sys::PlannedStmt;
    }
    const OF_A_CURSOR: u32 = pg_sys::CURSOR_OPT_FAST_PLAN | pg_sys::CURSOR_OPT_SCROLL;
    let next = NEXT_PLANNER.get().copied().flatten().unwrap_or(standard_planner);
    let outer = PLANNING.replace(Some((query, options as u32 & OF_A_CURSOR != 0)));
    // SAFETY: the arguments are the server's own. An error may jump over this frame, which has
    // nothing to drop; the pointer that then stays in `PLANNING` is only ever compared.
    let plan = unsafe { next(query, source, options, parameters) };
    PLANNING.set(outer);
    plan
}

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn upper_paths(
    root: *mut PlannerInfo,
    stage: pg_sys::UpperRelationKind::Type,
    input: *mut RelOptInfo,
    output: *mut RelOptInfo,
    extra: *mut c_void,
) {
    // SAFETY: the planner passes its live structures, and C may raise an error in the next hook.
    unsafe {
        if let Some(&Some(next)) = NEXT_UPPER_PATHS.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| next(root, stage, input, output, extra));
        }
        if stage == pg_sys::UpperRelationKind::UPPERREL_FINAL
            && expression::has_met_scoring()
            && settings::batching()
            && text::always_converts()
            && let Some((query, demand)) = describe(root)
        {
            for cell in [cells((*output).pathlist), cells((*output).partial_pathlist)].concat() {
                *cell = placement::place(&query, Path::new(*cell), Vec::new(), demand).pointer();
            }
        }
    }
}

/// A level of the query, and how its rows will be used. `None` if it locks rows, which rules
/// reading ahead out.
///
/// # Safety
/// `root` is being planned, and its paths are complete.
unsafe fn describe<'a>(root: *mut PlannerInfo) -> Option<(Query<'a>, Demand)> {
    // SAFETY: each level points to the one around it, and all are being planned.
    unsafe {
        let levels: Vec<_> =
            std::iter::successors(root.as_ref(), |it| it.parent_root.as_ref()).collect();
        if levels.iter().any(|level| !(*level.parse).rowMarks.is_null()) {
            return None;
        }
        let has_limit = |level: &&PlannerInfo| !(*level.parse).limitCount.is_null();
        let is_join = |level: &&PlannerInfo| {
            let from = items::<pg_sys::Node>((*(*level.parse).jointree).fromlist);
            from.len() > 1 || from.iter().any(|item| (**item).type_ != NodeTag::T_RangeTblRef)
        };
        let wants_few = levels.iter().any(|it| it.tuple_fraction != 0.0 || has_limit(it));
        let outer = &levels[1..];
        let demand = Demand {
            is_cursor: is_cursor(levels.last()?),
            read_ahead: if wants_few { ReadAhead::Cautious } else { ReadAhead::Eager },
            may_stop: wants_few || outer.iter().any(is_join),
            limit: if outer.iter().any(has_limit) { Limit::Unknown } else { Limit::None },
        };
        let has_init_plans = levels.iter().any(|level| !level.init_plans.is_null());
        let transitions = items::<pg_sys::AggTransInfo>((*root).aggtransinfos);
        let scores = |it: *mut pg_sys::AggTransInfo| expression::is_scoring((*it).transfn_oid);
        let aggregates_score = transitions.into_iter().map(scores).collect();
        Some((
            Query { root: &*root, inspector: Inspector { has_init_plans }, aggregates_score },
            demand,
        ))
    }
}

/// Whether the outermost level may be a cursor's.
///
/// # Safety
/// `top` is being planned.
unsafe fn is_cursor(top: &PlannerInfo) -> bool {
    if let Some((_, is_cursor)) = PLANNING.get().filter(|&(query, _)| query == top.parse) {
        return is_cursor;
    }
    // The library was loaded while this query was being planned, too late for the planner's hook.
    // SAFETY: the caller vouches for the query, and the rest are the backend's own variables.
    unsafe {
        if (*top.glob).parallelModeOK || (*top.parse).commandType != pg_sys::CmdType::CMD_SELECT {
            return false;
        }
        if (*top.parse).limitCount.is_null() {
            // Without a LIMIT, only a cursor is planned for a fraction of its rows.
            return top.tuple_fraction != 0.0 || pg_sys::cursor_tuple_fraction >= 1.0;
        }
        // A cursor comes from DECLARE or from a function, and a function adds a context to errors.
        let is_declared = (pg_sys::ActivePortal.as_ref())
            .is_some_and(|portal| portal.commandTag == pg_sys::CommandTag::CMDTAG_DECLARE_CURSOR);
        is_declared || !pg_sys::error_context_stack.is_null()
    }
}

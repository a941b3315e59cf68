//! Where a query reads ahead. The planner has costed every path by then, and the node costs what
//! its input does, so the plan is otherwise the one that would have run anyway.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use pgrx::pg_sys::{self, NodeTag::*, Path, PlannerInfo, RelOptInfo};

use super::expression::{self, Expression, Scoring, cells, items};
use super::node::{self, Pace};
use crate::pg::error::Result;
use crate::pg::server::call::export;
use crate::pg::server::text;
use crate::pg::server::value::FromSql;
use crate::pg::settings;

static NEXT_HOOK: OnceLock<pg_sys::create_upper_paths_hook_type> = OnceLock::new();

pub fn install() {
    node::register();
    // SAFETY: the library is being loaded, on the backend's only thread.
    unsafe {
        NEXT_HOOK.get_or_init(|| pg_sys::create_upper_paths_hook);
        pg_sys::create_upper_paths_hook = Some(upper_paths);
    }
}

/// The function that the planner asks its support function about.
struct Asked(Option<pg_sys::Oid>);

impl FromSql for Asked {
    unsafe fn from_datum(datum: pg_sys::Datum) -> Result<Self> {
        let request = datum.cast_mut_ptr::<pg_sys::SupportRequestCost>();
        // SAFETY: every request starts with its tag, which is checked first.
        Ok(Self(unsafe { ((*request).type_ == T_SupportRequestCost).then(|| (*request).funcid) }))
    }
}

export!(enn_plan_scoring);

/// It gives no advice. Being called loads the library in time for the hook below, with no
/// preloading, and shows which functions score.
fn enn_plan_scoring(Asked(function): Asked) -> Result<()> {
    function.into_iter().for_each(expression::note_scoring_function);
    Ok(())
}

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn upper_paths(
    root: *mut PlannerInfo,
    stage: pg_sys::UpperRelationKind::Type,
    input: *mut RelOptInfo,
    output: *mut RelOptInfo,
    extra: *mut std::ffi::c_void,
) {
    // SAFETY: the planner passes its live structures, and C may raise an error in the next hook.
    unsafe {
        if let Some(&Some(next)) = NEXT_HOOK.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| next(root, stage, input, output, extra));
        }
        if stage == pg_sys::UpperRelationKind::UPPERREL_FINAL
            && expression::has_met_scoring()
            && settings::batching()
            && text::always_converts()
            && let Some((query, pace)) = Query::of(root)
        {
            let paths = [cells((*output).pathlist), cells((*output).partial_pathlist)].concat();
            paths.into_iter().for_each(|place| query.visit(place, Vec::new(), pace));
        }
    }
}

struct Query {
    root: *mut PlannerInfo,
    has_init_plans: bool,
}

/// What a path does with its inputs, each given by the address of the pointer to it.
enum Step {
    /// Computes its own columns, one row for each that it reads.
    Project(*mut *mut Path),
    /// Reads everything before it returns a row.
    Consume(*mut *mut Path),
    /// Passes on all the rows of each, as they come.
    Append(Vec<*mut *mut Path>),
    /// Reads as it goes, under these conditions, and may drop rows or stop early.
    Combine(Vec<*mut *mut Path>, Vec<Expression>),
    Scan,
    /// Anything else, with the inputs that may be searched for more calls.
    Other(Vec<*mut *mut Path>),
}

impl Query {
    /// With the pace at the top of the plan: none for a cursor, which may be asked for its
    /// current row or to go backward. Row locks rule reading ahead out altogether.
    unsafe fn of(root: *mut PlannerInfo) -> Option<(Self, Option<Pace>)> {
        // SAFETY: each level points to the one around it, and all are being planned.
        unsafe {
            let levels: Vec<_> =
                std::iter::successors(root.as_ref(), |it| it.parent_root.as_ref()).collect();
            if levels.iter().any(|level| !(*level.parse).rowMarks.is_null()) {
                return None;
            }
            let top = levels.last()?;
            let is_no_cursor = (*top.glob).parallelModeOK
                || (*top.parse).commandType != pg_sys::CmdType::CMD_SELECT
                || top.tuple_fraction == 0.0 && pg_sys::cursor_tuple_fraction < 1.0;
            let may_stop = levels.iter().any(|level| level.tuple_fraction != 0.0);
            let has_init_plans = levels.iter().any(|level| !level.init_plans.is_null());
            let pace = if may_stop { Pace::Cautious } else { Pace::Eager };
            Some((Self { root, has_init_plans }, is_no_cursor.then_some(pace)))
        }
    }

    /// `wanted` are the calls that are made above `place`, once for each of its rows.
    unsafe fn visit(&self, place: *mut *mut Path, mut wanted: Vec<Scoring>, pace: Option<Pace>) {
        // SAFETY: `place` points to a live path, which is read as the type that its tag names.
        unsafe {
            pg_sys::check_stack_depth();
            let path = *place;
            if !(*path).param_info.is_null() {
                return;
            }
            let (step, given) = (step(path), outputs(path));
            wanted.retain(|call| {
                self.is_harmless(&[call.text])
                    && call.text.columns().iter().all(|it| given.contains(it))
            });
            if let Some(pace) = pace {
                // An append's inputs project for themselves, unless the calls are above it.
                if !wanted.is_empty()
                    && !matches!(step, Step::Project(_))
                    && self.can_run_ahead(path)
                {
                    let inputs_pace =
                        Some(if matches!(step, Step::Consume(_)) { Pace::Eager } else { pace });
                    step.inputs()
                        .into_iter()
                        .for_each(|input| self.visit(input, Vec::new(), inputs_pace));
                    return *place = node::above(path, &wanted, pace);
                }
                if matches!(step, Step::Scan)
                    && let Some(calls) = self.calls_in_conditions(path)
                {
                    return *place = node::above(path, &calls, pace);
                }
            }
            match step {
                Step::Project(input) => {
                    let computed = outputs(*input);
                    wanted.extend(given.iter().flat_map(|column| column.scoring_calls(&computed)));
                    self.visit(input, wanted, pace);
                }
                Step::Consume(input) => {
                    self.visit(input, self.aggregated_calls(path), Some(Pace::Eager))
                }
                Step::Other(inputs) if (*path).type_ == T_AggPath => {
                    self.visit(inputs[0], self.aggregated_calls(path), pace);
                }
                step => {
                    step.inputs().into_iter().for_each(|input| self.visit(input, Vec::new(), pace))
                }
            }
        }
    }

    fn is_harmless(&self, expressions: &[Expression]) -> bool {
        expressions.iter().all(|expression| expression.is_harmless(self.has_init_plans))
    }

    /// Whether asking `path` for one more row can neither fail nor have an effect.
    unsafe fn can_run_ahead(&self, path: *mut Path) -> bool {
        // SAFETY: as in `visit`.
        unsafe {
            pg_sys::check_stack_depth();
            let step = step(path);
            self.is_harmless(&outputs(path))
                && match &step {
                    Step::Consume(_) => return (*path).type_ == T_SortPath,
                    Step::Other(_) => false,
                    Step::Scan => self.is_harmless(&conditions(path)),
                    Step::Combine(_, conditions) => self.is_harmless(conditions),
                    Step::Project(_) | Step::Append(_) => true,
                }
                && step.inputs().into_iter().all(|input| self.can_run_ahead(*input))
        }
    }

    /// The calls of a scan's first condition that scores, if its other conditions are harmless.
    unsafe fn calls_in_conditions(&self, scan: *mut Path) -> Option<Vec<Scoring>> {
        // SAFETY: `scan` is live.
        let (conditions, outputs) = unsafe { (conditions(scan), outputs(scan)) };
        let (scoring, others): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|condition| !condition.scoring_calls(&[]).is_empty());
        // The server orders conditions by cost, so with two texts it is unclear which comes first.
        let mut calls: Vec<_> = scoring.iter().flat_map(|it| it.scoring_calls(&[])).collect();
        let text = calls.first()?.text;
        calls.truncate(if calls.iter().all(|call| call.text == text) { 1 } else { 0 });
        (!calls.is_empty() && self.is_harmless(&[others, outputs, vec![text]].concat()))
            .then_some(calls)
    }

    /// The calls that an aggregation makes for each row of its input.
    unsafe fn aggregated_calls(&self, path: *mut Path) -> Vec<Scoring> {
        // SAFETY: the tag is checked, and the planner has numbered the query's transitions.
        unsafe {
            let Some(aggregation) =
                ((*path).type_ == T_AggPath).then(|| &*path.cast::<pg_sys::AggPath>())
            else {
                return Vec::new();
            };
            if aggregation.aggsplit & pg_sys::AGGSPLITOP_COMBINE != 0 {
                return Vec::new();
            }
            let transitions = items::<pg_sys::AggTransInfo>((*self.root).aggtransinfos);
            let computed = outputs(aggregation.subpath);
            let calls = |(transition, arguments): (usize, Vec<Expression>)| {
                if !transitions
                    .get(transition)
                    .is_some_and(|it| expression::is_scoring((**it).transfn_oid))
                {
                    return arguments.iter().flat_map(|it| it.scoring_calls(&computed)).collect();
                }
                // Our aggregates over text queue their rows, but must score when a sorted group ends.
                let is_sorted = aggregation.aggstrategy == pg_sys::AggStrategy::AGG_SORTED;
                Vec::from_iter(Scoring::of(&arguments[..1]).filter(|_| is_sorted))
            };
            let uses = [outputs(path), Expression::all(aggregation.qual)].concat();
            uses.iter()
                .flat_map(|it| it.columns())
                .filter_map(Expression::as_aggregate)
                .flat_map(calls)
                .collect()
        }
    }
}

impl Step {
    fn inputs(&self) -> Vec<*mut *mut Path> {
        match self {
            Self::Project(input) | Self::Consume(input) => vec![*input],
            Self::Append(inputs) | Self::Combine(inputs, _) | Self::Other(inputs) => inputs.clone(),
            Self::Scan => Vec::new(),
        }
    }
}

unsafe fn step(path: *mut Path) -> Step {
    // SAFETY: a live path is read as the type that its tag names.
    unsafe {
        macro_rules! this {
            ($kind:ident) => {
                *path.cast::<pg_sys::$kind>()
            };
        }
        macro_rules! input {
            ($kind:ident) => {
                &raw mut this!($kind).subpath
            };
        }
        let is_table = || (*(*path).parent).rtekind == pg_sys::RTEKind::RTE_RELATION;
        match (*path).type_ {
            T_Path if (*path).pathtype == T_SeqScan => Step::Scan,
            T_IndexPath | T_BitmapHeapPath | T_TidRangePath if is_table() => Step::Scan,
            T_ProjectionPath => Step::Project(input!(ProjectionPath)),
            T_SortPath => Step::Consume(input!(SortPath)),
            T_ModifyTablePath => Step::Consume(input!(ModifyTablePath)),
            T_AggPath if this!(AggPath).aggstrategy == pg_sys::AggStrategy::AGG_SORTED => {
                Step::Other(vec![input!(AggPath)])
            }
            T_AggPath => Step::Consume(input!(AggPath)),
            T_AppendPath => Step::Append(cells(this!(AppendPath).subpaths)),
            T_MergeAppendPath => Step::Append(cells(this!(MergeAppendPath).subpaths)),
            T_MaterialPath => Step::Append(vec![input!(MaterialPath)]),
            T_LimitPath => Step::Combine(vec![input!(LimitPath)], Vec::new()),
            // A merge join marks and restores places in its input, which the node cannot do.
            T_HashPath | T_NestPath => Step::Combine(
                vec![
                    &raw mut this!(JoinPath).outerjoinpath,
                    &raw mut this!(JoinPath).innerjoinpath,
                ],
                Expression::all(this!(JoinPath).joinrestrictinfo),
            ),
            T_GatherPath => Step::Other(vec![input!(GatherPath)]),
            T_GatherMergePath => Step::Other(vec![input!(GatherMergePath)]),
            T_WindowAggPath => Step::Other(vec![input!(WindowAggPath)]),
            T_UpperUniquePath => Step::Other(vec![input!(UpperUniquePath)]),
            _ => Step::Other(Vec::new()),
        }
    }
}

unsafe fn outputs(path: *mut Path) -> Vec<Expression> {
    // SAFETY: a live path has a target.
    unsafe { Expression::all((*(*path).pathtarget).exprs) }
}

/// Those of a scan's table, and those that a join hands down to it.
unsafe fn conditions(scan: *mut Path) -> Vec<Expression> {
    // SAFETY: a live path has a relation, and perhaps parameters.
    unsafe {
        let handed_down = (*scan).param_info.as_ref().map(|it| Expression::all(it.ppi_clauses));
        [Expression::all((*(*scan).parent).baserestrictinfo), handed_down.unwrap_or_default()]
            .concat()
    }
}

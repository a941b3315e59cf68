//! Where a query reads ahead. The planner has costed every path by then, and the node costs what
//! its input does, so the plan is otherwise the one that would have run anyway.

use pgrx::pg_sys::PlannerInfo;

use super::demand::{Demand, Limit};
use super::expression::{Expression, ScoringCall};
use super::hazards::{Hazards, Inspector};
use super::node;
use super::path::{Operation, Path};
use crate::pg::server::session;

/// One level of the query that is being planned.
pub struct Query<'a> {
    pub root: &'a PlannerInfo,
    pub inspector: Inspector,
    /// This says of each aggregate, by its transition number, whether it is one of the aggregates
    /// over text.
    pub aggregates_score: Vec<bool>,
}

/// Returns `path` with the node inserted wherever it helps. `calls` are made above it, once for
/// each of its rows.
pub fn place(query: &Query, path: Path, mut calls: Vec<ScoringCall>, demand: Demand) -> Path {
    session::check_stack_depth();
    if path.is_parameterised() {
        return path;
    }
    let (inspector, operation, outputs) = (query.inspector, path.operation(), path.outputs());
    let below = demand.through(path, inspector);
    let without_calls = || path.rebuilt(|input| place(query, input, Vec::new(), below));
    calls.retain(|call| call.text.columns().iter().all(|column| outputs.contains(column)));

    if operation == Operation::Project {
        return path.rebuilt(|input| {
            let computed = input.outputs();
            let own = outputs.iter().flat_map(|column| column.scoring_calls(&computed));
            place(query, input, calls.iter().cloned().chain(own).collect(), below)
        });
    }
    if !demand.is_cursor {
        calls.retain(|call| can_read_ahead(inspector, path, call, demand));
        if !calls.is_empty() {
            return node::above(without_calls(), &calls, demand);
        }
        if operation == Operation::Scan
            && let Some(call) = call_in_conditions(inspector, path)
        {
            return node::above(path, &[call], Demand { limit: Limit::None, ..demand });
        }
    }
    match operation {
        Operation::Aggregate { is_sorted } => path.rebuilt(|input| {
            place(query, input, aggregated_calls(query, path, input, is_sorted), below)
        }),
        // A function in a lateral join is called once for each row of the outer side.
        Operation::NestedLoop { .. } => {
            let functions = path.inputs()[1].functions(query.root);
            let mut lateral = Vec::from_iter(functions.iter().flat_map(|it| it.scoring_calls(&[])));
            path.rebuilt(|input| place(query, input, std::mem::take(&mut lateral), below))
        }
        _ => without_calls(),
    }
}

fn can_read_ahead(inspector: Inspector, path: Path, call: &ScoringCall, demand: Demand) -> bool {
    let hazards = || {
        let text = inspector.expressions(&[call.text])?.unproven();
        Some(inspector.further_rows(path, demand.may_stop)?.and(text))
    };
    let hides_limit = matches!(demand.limit, Limit::Unknown) && uses_limit(path);
    !hides_limit && hazards().is_some_and(|hazards| hazards.is_safe())
}

/// Whether a LIMIT that is passed down to `path` reaches a sort.
fn uses_limit(path: Path) -> bool {
    match path.operation() {
        Operation::Sort => true,
        Operation::Project | Operation::Append => {
            path.sorts_inputs() || path.inputs().into_iter().any(uses_limit)
        }
        _ => false,
    }
}

/// The first call in a scan's conditions, if the rest of the scan can be computed early.
fn call_in_conditions(inspector: Inspector, scan: Path) -> Option<ScoringCall> {
    let scores = |condition: &Expression| !condition.scoring_calls(&[]).is_empty();
    let (scoring, others): (Vec<_>, Vec<_>) = scan.conditions().into_iter().partition(scores);
    let calls: Vec<_> = scoring.iter().flat_map(|condition| condition.scoring_calls(&[])).collect();
    let first = calls.first()?;
    // The server orders conditions by cost, so with two texts it is unclear which comes first. For
    // the same reason no condition can rely on another having been computed.
    let is_safe = |hazards: Option<Hazards>| hazards.is_some_and(|hazards| hazards.is_safe());
    let computed_early = [scan.outputs(), vec![first.text]].concat();
    (calls.iter().all(|call| call.text == first.text)
        && others.iter().all(|&condition| is_safe(inspector.expressions(&[condition])))
        && is_safe(inspector.expressions(&computed_early).map(Hazards::unproven)))
    .then(|| first.clone())
}

/// The calls that an aggregation makes for each row of its input.
fn aggregated_calls(query: &Query, path: Path, input: Path, is_sorted: bool) -> Vec<ScoringCall> {
    if path.combines_states() {
        return Vec::new();
    }
    let computed = input.outputs();
    let calls = |(transition, arguments): (usize, Vec<Expression>)| {
        if query.aggregates_score.get(transition) != Some(&true) {
            return arguments.iter().flat_map(|it| it.scoring_calls(&computed)).collect();
        }
        // The aggregates over text queue their own rows, but must score when a sorted group ends.
        Vec::from_iter(ScoringCall::of(&arguments[..1]).filter(|_| is_sorted))
    };
    let uses = [path.outputs(), path.conditions()].concat();
    let columns = uses.iter().flat_map(|expression| expression.columns());
    columns.filter_map(Expression::as_aggregate).flat_map(calls).collect()
}

//! Whether rows can be read early without anyone noticing.
//!
//! Most expressions can either never fail, or might fail on any row. A third kind, such as
//! `now() - interval '1 day'` or `100 / $1`, can fail but is the same for every row. The node reads
//! its first row only when the plain plan would, so such an expression is safe if that first row
//! cannot have been returned without computing it.

use super::expression::{Expression, Failure, Operands};
use super::path::{Operation, Path};
use crate::pg::server::session;

/// The expressions that can fail, and that are the same for every row.
#[derive(Default)]
pub struct Hazards {
    /// The expressions that some row may need.
    needed: Vec<Expression>,
    /// The expressions that must have succeeded once a row has been returned.
    proven: Vec<Expression>,
}

impl Hazards {
    pub fn is_safe(&self) -> bool {
        self.needed.iter().all(|expression| self.proven.contains(expression))
    }

    /// Joins the hazards of two expressions that are both computed for each row.
    pub fn and(mut self, other: Self) -> Self {
        self.needed.extend(other.needed);
        self.proven.extend(other.proven);
        self
    }

    /// A row comes from one or the other, as from the partitions of a table.
    fn or(mut self, other: Self) -> Self {
        self.needed.extend(other.needed);
        self.proven.retain(|expression| other.proven.contains(expression));
        self
    }

    /// The same expressions, where a row can be returned without computing them.
    pub fn unproven(self) -> Self {
        Self { proven: Vec::new(), ..self }
    }
}

/// Finds the hazards in one query. Each method returns `None` if a later row could fail, or could
/// have an effect.
#[derive(Clone, Copy)]
pub struct Inspector {
    /// If the query has init plans, reading a parameter may run a subquery.
    pub has_init_plans: bool,
}

impl Inspector {
    /// Finds the hazards of expressions that are all computed for each row that is returned.
    pub fn expressions(self, expressions: &[Expression]) -> Option<Hazards> {
        let add = |all: Hazards, &expression| Some(all.and(self.expression(expression)?));
        expressions.iter().try_fold(Hazards::default(), add)
    }

    fn expression(self, expression: Expression) -> Option<Hazards> {
        if self.has_init_plans && expression.is_computed_parameter() {
            return None;
        }
        match expression.operands() {
            Operands::Call(function, operands) => {
                let own = match expression.failure(function, &operands) {
                    Failure::Never => Vec::new(),
                    Failure::ForAllRowsOrNone => vec![expression],
                    Failure::ForAnyRow => return None,
                };
                let own = Hazards { needed: own.clone(), proven: own };
                Some(self.expressions(&operands)?.and(own))
            }
            Operands::All(operands) => self.expressions(&operands),
            Operands::ShortCircuit(operands) => {
                let (first, rest) = operands.split_first()?;
                Some(self.expression(*first)?.and(self.expressions(rest)?.unproven()))
            }
            Operands::Unknown(_) => None,
        }
    }

    /// Finds the hazards of asking `path` for more rows after its first. If the query may stop
    /// before it has read them all, they must not write temporary files either.
    pub fn further_rows(self, path: Path, may_stop: bool) -> Option<Hazards> {
        self.rows(path, may_stop, true)
    }

    /// `has_started` says that the node's first row came through `path`.
    fn rows(self, path: Path, may_stop: bool, has_started: bool) -> Option<Hazards> {
        session::check_stack_depth();
        let inputs = path.inputs();
        let input = |i: usize, has_started| self.rows(inputs[i], may_stop, has_started);
        let conditions = || self.expressions(&path.conditions());
        let below = match path.operation() {
            // A sort has read all of its input before it returns a row.
            Operation::Sort if has_started => Hazards::default(),
            Operation::Sort | Operation::Materialize | Operation::HashJoin { .. } if may_stop => {
                return None;
            }
            Operation::Append if may_stop && path.sorts_inputs() => return None,
            Operation::Scan => conditions()?,
            Operation::Project | Operation::Sort | Operation::Materialize => input(0, has_started)?,
            Operation::Limit if has_started => input(0, true)?,
            Operation::Append => {
                let each = (0..inputs.len()).map(|i| input(i, has_started && inputs.len() == 1));
                each.collect::<Option<Vec<_>>>()?.into_iter().reduce(Hazards::or)?
            }
            Operation::NestedLoop { is_inner } | Operation::HashJoin { is_inner } => {
                let all = input(0, false)?.and(input(1, false)?).and(conditions()?);
                if is_inner { all } else { all.unproven() }
            }
            _ => return None,
        };
        Some(below.and(self.expressions(&path.outputs())?))
    }
}

//! How a plan uses the rows of one of its paths, which decides how far they may be read ahead.

use super::expression::Expression;
use super::hazards::Inspector;
use super::path::{Operation, Path};

/// How far to read ahead, which is work lost if the query stops.
#[derive(Clone, Copy)]
pub enum ReadAhead {
    /// The node reads ahead as many rows as it has already returned.
    Eager = 1,
    /// A thirty-second of those, for a query with a LIMIT.
    Cautious = 32,
}

/// How the rest of the plan uses the rows of a path.
#[derive(Clone, Copy)]
pub struct Demand {
    /// A cursor may be asked for its current row or to go backward, which the node cannot answer.
    pub is_cursor: bool,
    pub read_ahead: ReadAhead,
    /// Whether the rows may be left unread from some point on.
    pub may_stop: bool,
    pub limit: Limit,
}

/// A LIMIT that the executor will pass down to this path, so that a sort keeps only that many rows.
#[derive(Clone, Copy)]
pub enum Limit {
    None,
    /// The node can compute it too, and pass it on.
    Known {
        count: Expression,
        offset: Option<Expression>,
    },
    /// It belongs to an outer query, cannot be computed a second time, or may stop at a sort above.
    Unknown,
}

impl Demand {
    const EVERY_ROW: Self = Self {
        is_cursor: false,
        read_ahead: ReadAhead::Eager,
        may_stop: false,
        limit: Limit::None,
    };

    /// How `path` in turn uses the rows of its inputs.
    pub fn through(self, path: Path, inspector: Inspector) -> Self {
        match path.operation() {
            Operation::Sort | Operation::Modify | Operation::Aggregate { is_sorted: false } => {
                Self::EVERY_ROW
            }
            Operation::Append if path.sorts_inputs() && !matches!(self.limit, Limit::None) => {
                Self { limit: Limit::Unknown, ..self }
            }
            Operation::Project | Operation::Append | Operation::Gather => self,
            Operation::Aggregate { is_sorted: true } => Self { limit: Limit::None, ..self },
            Operation::Limit => {
                let limit = match path.count_and_offset() {
                    [None, _] => Limit::None,
                    [Some(count), offset] => {
                        let both = Vec::from_iter([count].into_iter().chain(offset));
                        let is_repeatable = inspector.expressions(&both).is_some()
                            && !both.iter().any(|it| it.reads_computed_parameter());
                        if is_repeatable { Limit::Known { count, offset } } else { Limit::Unknown }
                    }
                };
                Self { may_stop: true, limit, ..self }
            }
            _ => Self { may_stop: true, limit: Limit::None, ..self },
        }
    }
}

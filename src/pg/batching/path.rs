//! The planner's paths, as batching needs to see them: what each does with its inputs.
#![allow(unsafe_code)]

use pgrx::pg_sys::{self, NodeTag::*};

use super::expression::Expression;
use super::list::{allocate, items, list};

/// A path of the query that is being planned, and so alive while it is used.
#[derive(Clone, Copy, PartialEq)]
pub struct Path(*mut pg_sys::Path);

/// What a path does with its inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// It reads a table.
    Scan,
    /// It computes its own columns, for each row that it reads.
    Project,
    /// It reads all of its input, and then returns it in order.
    Sort,
    /// It passes on the rows of each input, one input after another or merged.
    Append,
    /// It passes on its input's rows, and keeps them in a store that may spill to disk.
    Materialize,
    Limit,
    /// A nested loop. An inner join returns only rows to which both sides contributed.
    NestedLoop {
        is_inner: bool,
    },
    HashJoin {
        is_inner: bool,
    },
    /// It collects the rows of parallel workers.
    Gather,
    /// Aggregation. Over sorted input it returns each group as soon as the next one starts.
    Aggregate {
        is_sorted: bool,
    },
    /// INSERT, UPDATE, DELETE or MERGE, which reads all of its input.
    Modify,
    /// Anything else. It may stop reading its inputs at any row.
    Other,
}

/// The fields of `$path`, as the struct that its tag names.
macro_rules! fields {
    ($path:expr, $kind:ident) => {
        *$path.0.cast::<pg_sys::$kind>()
    };
}

impl Path {
    /// # Safety
    /// `path` is a path of the query that is being planned.
    pub unsafe fn new(path: *mut pg_sys::Path) -> Self {
        Self(path)
    }

    pub fn pointer(self) -> *mut pg_sys::Path {
        self.0
    }

    fn common(&self) -> &pg_sys::Path {
        // SAFETY: the path is alive, and every kind of path starts with these fields.
        unsafe { &*self.0 }
    }

    /// Whether it is the inner side of a nested loop, and is run again for each outer row.
    pub fn is_parameterised(self) -> bool {
        !self.common().param_info.is_null()
    }

    pub fn operation(self) -> Operation {
        // SAFETY: the path is read as the type that its tag names.
        unsafe {
            let is_table = || (*self.common().parent).rtekind == pg_sys::RTEKind::RTE_RELATION;
            let is_inner = || fields!(self, JoinPath).jointype == pg_sys::JoinType::JOIN_INNER;
            match self.common().type_ {
                T_Path if self.common().pathtype == T_SeqScan => Operation::Scan,
                T_IndexPath | T_BitmapHeapPath | T_TidRangePath if is_table() => Operation::Scan,
                T_ProjectionPath => Operation::Project,
                T_SortPath => Operation::Sort,
                T_AppendPath | T_MergeAppendPath => Operation::Append,
                T_MaterialPath => Operation::Materialize,
                T_LimitPath => Operation::Limit,
                T_NestPath => Operation::NestedLoop { is_inner: is_inner() },
                T_HashPath => Operation::HashJoin { is_inner: is_inner() },
                T_GatherPath | T_GatherMergePath => Operation::Gather,
                T_AggPath => Operation::Aggregate {
                    is_sorted: fields!(self, AggPath).aggstrategy
                        == pg_sys::AggStrategy::AGG_SORTED,
                },
                T_ModifyTablePath => Operation::Modify,
                _ => Operation::Other,
            }
        }
    }

    /// The inputs in which the node may be placed. A merge join has none, because it marks and
    /// restores positions in its input, which the node cannot do.
    pub fn inputs(self) -> Vec<Self> {
        let mut inputs = Vec::new();
        self.rebuilt(|input| {
            inputs.push(input);
            input
        });
        inputs
    }

    /// This path with each input replaced, or the path itself if `replace` changed none.
    ///
    /// The planner shares a path among all the alternatives that read from it, so a change in
    /// place would also reach plans that cannot have the node.
    pub fn rebuilt(self, mut replace: impl FnMut(Self) -> Self) -> Self {
        let mut is_changed = false;
        let mut replace = |input: *mut pg_sys::Path| {
            let replacement = replace(Self(input)).0;
            is_changed |= replacement != input;
            replacement
        };
        // SAFETY: the path is read and copied as the type that its tag names.
        unsafe {
            macro_rules! copy {
                ($kind:ident, |$copy:ident| $change:expr) => {{
                    let mut $copy = fields!(self, $kind);
                    $change;
                    if is_changed { Self(allocate($copy).cast()) } else { self }
                }};
            }
            macro_rules! one_input {
                ($kind:ident) => {
                    copy!($kind, |path| path.subpath = replace(path.subpath))
                };
            }
            macro_rules! many_inputs {
                ($kind:ident) => {
                    copy!($kind, |path| {
                        let inputs: Vec<_> =
                            items(path.subpaths).into_iter().map(&mut replace).collect();
                        if is_changed {
                            path.subpaths = list(inputs);
                        }
                    })
                };
            }
            macro_rules! join {
                ($kind:ident) => {
                    copy!($kind, |path| {
                        path.jpath.outerjoinpath = replace(path.jpath.outerjoinpath);
                        path.jpath.innerjoinpath = replace(path.jpath.innerjoinpath);
                    })
                };
            }
            match self.common().type_ {
                T_ProjectionPath => one_input!(ProjectionPath),
                T_SortPath => one_input!(SortPath),
                T_MaterialPath => one_input!(MaterialPath),
                T_LimitPath => one_input!(LimitPath),
                T_GatherPath => one_input!(GatherPath),
                T_GatherMergePath => one_input!(GatherMergePath),
                T_AggPath => one_input!(AggPath),
                T_WindowAggPath => one_input!(WindowAggPath),
                T_UpperUniquePath => one_input!(UpperUniquePath),
                T_ModifyTablePath => one_input!(ModifyTablePath),
                T_AppendPath => many_inputs!(AppendPath),
                T_MergeAppendPath => many_inputs!(MergeAppendPath),
                T_NestPath => join!(NestPath),
                T_HashPath => join!(HashPath),
                _ => self,
            }
        }
    }

    /// Whether it is an append whose plan will sort some of its inputs, with no path to show it.
    pub fn sorts_inputs(self) -> bool {
        let order = self.common().pathkeys;
        // SAFETY: both are lists of path keys.
        let is_in_order =
            |input: Self| unsafe { pg_sys::pathkeys_contained_in(order, input.common().pathkeys) };
        self.operation() == Operation::Append && !self.inputs().into_iter().all(is_in_order)
    }

    /// The calls whose rows it returns, if it is the scan of a function. `root` is its level of the query.
    pub fn functions(self, root: &pg_sys::PlannerInfo) -> Vec<Expression> {
        // SAFETY: a relation of this kind has an entry in its level's range table, with a list of functions.
        unsafe {
            let relation = &*self.common().parent;
            if relation.reloptkind != pg_sys::RelOptKind::RELOPT_BASEREL
                || relation.rtekind != pg_sys::RTEKind::RTE_FUNCTION
            {
                return Vec::new();
            }
            let entry = *root.simple_rte_array.add(relation.relid as usize);
            let functions = items::<pg_sys::RangeTblFunction>((*entry).functions).into_iter();
            functions.filter_map(|it| Expression::new((*it).funcexpr)).collect()
        }
    }

    /// The columns that it returns.
    pub fn outputs(self) -> Vec<Expression> {
        // SAFETY: a live path has a target.
        unsafe { Expression::all((*self.common().pathtarget).exprs) }
    }

    /// The conditions that each of its rows was tested by: those of a scan's table with any that a
    /// join hands down, those of a join, or an aggregation's HAVING.
    pub fn conditions(self) -> Vec<Expression> {
        // SAFETY: the path is read as the type that its operation implies.
        unsafe {
            match self.operation() {
                Operation::Scan => {
                    let mut all = Expression::all((*self.common().parent).baserestrictinfo);
                    if let Some(parameters) = self.common().param_info.as_ref() {
                        all.extend(Expression::all(parameters.ppi_clauses));
                    }
                    if self.common().type_ == T_IndexPath {
                        all.extend(Expression::all(fields!(self, IndexPath).indexorderbys));
                    }
                    all
                }
                Operation::NestedLoop { .. } | Operation::HashJoin { .. } => {
                    Expression::all(fields!(self, JoinPath).joinrestrictinfo)
                }
                Operation::Aggregate { .. } => Expression::all(fields!(self, AggPath).qual),
                _ => Vec::new(),
            }
        }
    }

    /// The count and the offset of a `Limit`, each if it has one. `WITH TIES` has no count, since
    /// it may return any number of rows.
    pub fn count_and_offset(self) -> [Option<Expression>; 2] {
        if self.operation() != Operation::Limit {
            return [None; 2];
        }
        // SAFETY: the tag says that it is a `LimitPath`, whose expressions are live or null.
        unsafe {
            let limit = fields!(self, LimitPath);
            let is_exact = limit.limitOption != pg_sys::LimitOption::LIMIT_OPTION_WITH_TIES;
            let count = Expression::new(limit.limitCount).filter(|_| is_exact);
            [count, Expression::new(limit.limitOffset)]
        }
    }

    /// Whether it aggregates the partial states of other aggregations, and not rows.
    pub fn combines_states(self) -> bool {
        // SAFETY: the tag is checked first.
        self.common().type_ == T_AggPath
            && unsafe { fields!(self, AggPath).aggsplit } & pg_sys::AGGSPLITOP_COMBINE != 0
    }
}

//! What the planner's expressions do: which of them score a text, and which can fail.
#![allow(unsafe_code)]

use std::collections::HashSet;

use pgrx::pg_sys::{self, List, Node, NodeTag::*, Oid};

use super::list::items;
use crate::pg::server::local::backend_local;

backend_local! {
    /// The functions that score their text argument. Their support function adds each one.
    static SCORING: HashSet<Oid>;
}

pub fn note_scoring_function(function: Oid) {
    SCORING.with(|known| known.borrow_mut().insert(function));
}

pub fn has_met_scoring() -> bool {
    SCORING.with(|known| !known.borrow().is_empty())
}

pub fn is_scoring(function: Oid) -> bool {
    SCORING.with(|known| known.borrow().contains(&function))
}

/// Functions that raise no error on text of a sane length, beyond those marked leakproof.
const NEVER_FAILING_FUNCTIONS: [u32; 10] = [
    pg_sys::F_TEXTCAT,
    pg_sys::F_LOWER_TEXT,
    pg_sys::F_UPPER_TEXT,
    pg_sys::F_BTRIM_TEXT,
    pg_sys::F_LEFT,
    pg_sys::F_LENGTH_TEXT,
    pg_sys::F_TEXTLEN,
    pg_sys::F_TEXT_BPCHAR,
    pg_sys::F_INT8_INT4,
    pg_sys::F_CONCAT_WS,
];

/// The `%` operators, which fail only when the divisor is zero.
const REMAINDER_FUNCTIONS: [u32; 2] = [pg_sys::F_INT4MOD, pg_sys::F_INT8MOD];

/// An expression of the query that is being planned, and so alive while it is used.
#[derive(Clone, Copy)]
pub struct Expression(*mut Node);

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        // SAFETY: both are live nodes.
        unsafe { pg_sys::equal(self.0.cast(), other.0.cast()) }
    }
}

/// How an expression uses its operands.
pub enum Operands {
    /// It passes all of them to this function.
    Call(Oid, Vec<Expression>),
    /// It reads all of them, and cannot fail.
    All(Vec<Expression>),
    /// It reads the first and perhaps more, as AND, OR and COALESCE do, and cannot fail.
    ShortCircuit(Vec<Expression>),
    /// It reads these and perhaps more, and might do anything.
    Unknown(Vec<Expression>),
}

/// When a call of a function can raise an error, or have an effect.
pub enum Failure {
    Never,
    ForAllRowsOrNone,
    ForAnyRow,
}

impl Expression {
    /// # Safety
    /// `node` is null or an expression, and the planner is running.
    pub unsafe fn new(node: *mut Node) -> Option<Self> {
        (!node.is_null()).then_some(Self(node))
    }

    /// # Safety
    /// `list` holds expressions or `RestrictInfo`s, and the planner is running.
    pub unsafe fn all(list: *mut List) -> Vec<Self> {
        // SAFETY: the caller vouches for the list.
        unsafe { items(list) }.into_iter().map(Self).collect()
    }

    pub fn node(self) -> *mut Node {
        self.0
    }

    fn tag(self) -> pg_sys::NodeTag {
        // SAFETY: a live node starts with its tag.
        unsafe { (*self.0).type_ }
    }

    pub fn operands(self) -> Operands {
        use Operands::*;
        // SAFETY: each node is read as the type that its tag names.
        unsafe {
            pg_sys::check_stack_depth();
            macro_rules! this {
                ($kind:ident) => {
                    *self.0.cast::<pg_sys::$kind>()
                };
            }
            let one = |operand: *mut pg_sys::Expr| vec![Self(operand.cast())];
            match self.tag() {
                T_FuncExpr => Call(this!(FuncExpr).funcid, Self::all(this!(FuncExpr).args)),
                T_OpExpr => {
                    Call(pg_sys::get_opcode(this!(OpExpr).opno), Self::all(this!(OpExpr).args))
                }
                T_ScalarArrayOpExpr => {
                    let pg_sys::ScalarArrayOpExpr { opno, args, .. } = this!(ScalarArrayOpExpr);
                    Call(pg_sys::get_opcode(opno), Self::all(args))
                }
                // A negative number stands for a column that only some children have.
                T_Var if this!(Var).varno > 0 => All(Vec::new()),
                T_Const | T_Param | T_SQLValueFunction => All(Vec::new()),
                T_RestrictInfo if !this!(RestrictInfo).pseudoconstant => {
                    All(one(this!(RestrictInfo).clause))
                }
                T_TargetEntry => All(one(this!(TargetEntry).expr)),
                T_RelabelType => All(one(this!(RelabelType).arg)),
                T_NullTest => All(one(this!(NullTest).arg)),
                T_BooleanTest => All(one(this!(BooleanTest).arg)),
                T_BoolExpr => ShortCircuit(Self::all(this!(BoolExpr).args)),
                T_CoalesceExpr => ShortCircuit(Self::all(this!(CoalesceExpr).args)),
                T_CoerceViaIO => Unknown(one(this!(CoerceViaIO).arg)),
                T_CoerceToDomain => Unknown(one(this!(CoerceToDomain).arg)),
                T_FieldSelect => Unknown(one(this!(FieldSelect).arg)),
                T_SubscriptingRef => Unknown(one(this!(SubscriptingRef).refexpr)),
                T_RowExpr => Unknown(Self::all(this!(RowExpr).args)),
                T_CaseExpr if !this!(CaseExpr).arg.is_null() => Unknown(one(this!(CaseExpr).arg)),
                T_CaseExpr => Unknown(Self::all(this!(CaseExpr).args)[..1].to_vec()),
                T_CaseWhen => Unknown(one(this!(CaseWhen).expr)),
                _ => Unknown(Vec::new()),
            }
        }
    }

    /// The columns that it reads.
    pub fn columns(self) -> Vec<Self> {
        const OUTERMOST: u32 = pg_sys::PVC_INCLUDE_AGGREGATES
            | pg_sys::PVC_INCLUDE_WINDOWFUNCS
            | pg_sys::PVC_INCLUDE_PLACEHOLDERS;
        // SAFETY: a live expression gives a list of expressions.
        unsafe { Self::all(pg_sys::pull_var_clause(self.0, OUTERMOST as i32)) }
    }

    /// Whether it is a parameter that the executor computes, and not one that the client gave.
    pub fn is_computed_parameter(self) -> bool {
        // SAFETY: the tag is checked first.
        self.tag() == T_Param
            && unsafe { (*self.0.cast::<pg_sys::Param>()).paramkind }
                != pg_sys::ParamKind::PARAM_EXTERN
    }

    /// Whether its value may change while the statement runs.
    pub fn reads_computed_parameter(self) -> bool {
        let (Operands::Call(_, operands)
        | Operands::All(operands)
        | Operands::ShortCircuit(operands)
        | Operands::Unknown(operands)) = self.operands();
        self.is_computed_parameter() || operands.into_iter().any(Self::reads_computed_parameter)
    }

    /// Says when this expression, which calls `function` with `operands`, can fail.
    pub fn failure(self, function: Oid, operands: &[Self]) -> Failure {
        let number = function.to_u32();
        // SAFETY: catalog look-ups on live expressions, and a constant that is passed by value.
        unsafe {
            let is_nonzero = |divisor: &Self| {
                divisor.tag() == T_Const
                    && (*divisor.0.cast::<pg_sys::Const>()).constvalue.value() != 0
            };
            let is_text = |operand: &Self| pg_sys::exprType(operand.0) == pg_sys::TEXTOID;
            // Texts of two different collations cannot be compared.
            let lacks_collation = pg_sys::exprInputCollation(self.0) == Oid::INVALID
                && operands.iter().any(|it| pg_sys::type_is_collatable(pg_sys::exprType(it.0)));
            let never_fails = pg_sys::get_func_leakproof(function)
                || NEVER_FAILING_FUNCTIONS.contains(&number)
                    && (number != pg_sys::F_CONCAT_WS || operands.iter().all(is_text))
                || REMAINDER_FUNCTIONS.contains(&number) && operands.last().is_some_and(is_nonzero);
            // A user's function may be declared leakproof and still write to the log.
            if number >= pg_sys::FirstNormalObjectId
                || pg_sys::func_volatile(function) as u8 == pg_sys::PROVOLATILE_VOLATILE
            {
                Failure::ForAnyRow
            } else if never_fails && !lacks_collation {
                Failure::Never
            } else if self.columns().is_empty() {
                Failure::ForAllRowsOrNone
            } else {
                Failure::ForAnyRow
            }
        }
    }

    /// The calls that score a column's text with a fixed model, whenever this is computed.
    pub fn scoring_calls(self, already_computed: &[Self]) -> Vec<ScoringCall> {
        if already_computed.contains(&self) {
            return Vec::new();
        }
        let always_read = match self.operands() {
            Operands::Call(function, operands) if is_scoring(function) => {
                return Vec::from_iter(ScoringCall::of(&operands));
            }
            Operands::ShortCircuit(operands) => operands[..1].to_vec(),
            Operands::Call(_, all) | Operands::All(all) | Operands::Unknown(all) => all,
        };
        always_read.iter().flat_map(|operand| operand.scoring_calls(already_computed)).collect()
    }

    /// If this is an aggregate that is given every row, gives its number among the query's
    /// transitions, and its arguments.
    pub fn as_aggregate(self) -> Option<(usize, Vec<Self>)> {
        // SAFETY: the tag says that it is an `Aggref`, whose arguments are `TargetEntry`s.
        unsafe {
            let call = (self.tag() == T_Aggref).then(|| &*self.0.cast::<pg_sys::Aggref>())?;
            let entries = items::<pg_sys::TargetEntry>(call.args).into_iter();
            let arguments = entries.map(|entry| Self((*entry).expr.cast())).collect();
            call.aggfilter.is_null().then_some((call.aggtransno as usize, arguments))
        }
    }
}

/// A call that scores: its text, and the arguments that choose the model for it.
#[derive(Clone, PartialEq)]
pub struct ScoringCall {
    pub text: Expression,
    model: Vec<Expression>,
}

impl ScoringCall {
    pub fn of(arguments: &[Expression]) -> Option<Self> {
        let (&text, model) = arguments.split_first()?;
        let is_fixed = |it: &Expression| {
            // SAFETY: it looks at a live expression.
            let is_volatile = unsafe { pg_sys::contain_volatile_functions(it.0) };
            !is_volatile && it.columns().is_empty()
        };
        // SAFETY: as above.
        let is_text = unsafe { pg_sys::exprType(text.0) } == pg_sys::TEXTOID;
        (is_text && !text.columns().is_empty() && model.iter().all(is_fixed))
            .then(|| Self { text, model: model.to_vec() })
    }
}

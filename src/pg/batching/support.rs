//! The support function of everything that scores, which tells the planner what a call costs.
#![allow(unsafe_code)]

use pgrx::pg_sys::{self, Datum, NodeTag};

use super::expression;
use super::list::items;
use crate::arch;
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::server::call::export;
use crate::pg::server::value::{FromSql, ToSql, sql_type};

/// A linear model's cost for each row, in operators. The declared cost is that of an encoder, and
/// would turn JIT on for a query that takes a few hundredths of a second.
const LINEAR_MODEL_COST: f64 = 300.0;

/// A request for a function's cost. Requests of any other kind are left to the planner.
struct CostRequest<'call>(Option<&'call mut pg_sys::SupportRequestCost>);

sql_type!(CostRequest<'_> = "internal");

impl<'call> FromSql<'call> for CostRequest<'call> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        let request = datum.cast_mut_ptr::<pg_sys::SupportRequestCost>();
        // SAFETY: every request starts with its tag, and is the support function's to fill in.
        unsafe {
            Ok(Self(((*request).type_ == NodeTag::T_SupportRequestCost).then(|| &mut *request)))
        }
    }
}

/// The answer is the request, filled in, or else a null pointer.
impl ToSql for CostRequest<'_> {
    fn to_datum(&self) -> Option<Datum> {
        Some(self.0.as_deref().map_or(Datum::null(), |request| std::ptr::from_ref(request).into()))
    }
}

export!(enn_plan_scoring);

/// Being called also loads the library in time for the hook on paths, with no preloading, and shows
/// which functions score.
fn enn_plan_scoring(CostRequest(request): CostRequest) -> Result<CostRequest> {
    let Some(request) = request else { return Ok(CostRequest(None)) };
    expression::note_scoring_function(request.funcid);
    // A model that cannot be found is reported when the call runs, if it ever does.
    let architecture =
        planned_version(request).and_then(|it| arch::named(it.manifest.architecture).ok());
    if !architecture.is_some_and(|architecture| architecture.is_linear()) {
        return Ok(CostRequest(None));
    }
    // SAFETY: reads a setting.
    (request.startup, request.per_tuple) =
        (0.0, LINEAR_MODEL_COST * unsafe { pg_sys::cpu_operator_cost });
    Ok(CostRequest(Some(request)))
}

/// Finds the version that the call will use, if constants and `enn.model` decide it. The transition
/// function of an aggregate comes with no call, and always uses `enn.model`.
fn planned_version(request: &pg_sys::SupportRequestCost) -> Option<std::rc::Rc<Version>> {
    // SAFETY: each node's tag is checked before it is read as that type, and a constant is read as
    // the type that it says it has.
    unsafe {
        let (mut model, mut version) = (None, None);
        if request.node.as_ref().is_some_and(|node| node.type_ == NodeTag::T_FuncExpr) {
            for argument in items::<pg_sys::Const>((*request.node.cast::<pg_sys::FuncExpr>()).args)
                .into_iter()
                .skip(1)
            {
                let constant = ((*argument).xpr.type_ == NodeTag::T_Const).then(|| &*argument)?;
                match constant.consttype {
                    _ if constant.constisnull => {}
                    pg_sys::TEXTOID => model = Some(String::from_datum(constant.constvalue).ok()?),
                    pg_sys::INT4OID => version = Some(i32::from_datum(constant.constvalue).ok()?),
                    _ => return None,
                }
            }
        }
        pg_sys::ActiveSnapshotSet().then(|| Version::resolve(model.as_deref(), version).ok())?
    }
}

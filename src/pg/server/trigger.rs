//! The row that a trigger is about to write.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr;

use pgrx::pg_sys::{self, Datum, Oid};

use super::call::{Call, Returned};
use super::text::{self, MAX_STRING_BYTES, Prefix};
use super::value::{FromSql, SqlType, ToSql, sql_type, with_bytes};
use crate::pg::error::{Code, Error, Result};
use crate::support::error::{quoted, within_limit};

/// A call from `BEFORE INSERT OR UPDATE ... FOR EACH ROW`.
pub struct RowTrigger<'a> {
    data: &'a pg_sys::TriggerData,
    function: Oid,
}

/// A column that is stored as `text` is.
pub struct TextColumn(c_int);

/// A column of the extension's type that `T` stands for, or of a domain over it.
pub struct Column<T> {
    number: c_int,
    domain: Option<Oid>,
    values: PhantomData<T>,
}

/// A column of any type, by its number.
#[derive(Clone, Copy)]
pub struct AnyColumn(c_int);

/// The row to write.
pub struct NewRow(pg_sys::HeapTuple);

sql_type!(NewRow = "trigger");

impl Returned for NewRow {
    fn deliver(self, _: &Call) -> Result<Option<Datum>> {
        Ok(Some(self.0.into()))
    }
}

impl<'a> RowTrigger<'a> {
    pub fn of(call: &'a Call) -> Option<Self> {
        let node = call.context(pg_sys::NodeTag::T_TriggerData)?;
        // SAFETY: the node's tag was checked, and it lives as long as the call.
        let data = unsafe { &*node.cast::<pg_sys::TriggerData>() };
        let event = data.tg_event;
        let writes = pgrx::trigger_fired_by_insert(event) || pgrx::trigger_fired_by_update(event);
        (writes && pgrx::trigger_fired_before(event) && pgrx::trigger_fired_for_row(event))
            .then(|| Self { data, function: call.function() })
    }

    pub fn arguments(&self) -> Result<Vec<String>> {
        // SAFETY: a trigger has `tgnargs` C strings.
        unsafe {
            let trigger = &*self.data.tg_trigger;
            let arguments =
                (0..trigger.tgnargs as usize).map(|i| CStr::from_ptr(*trigger.tgargs.add(i)));
            let bytes = arguments.clone().map(CStr::count_bytes).sum();
            within_limit("the length of a trigger's arguments in bytes", bytes, MAX_STRING_BYTES)?;
            Ok(arguments.map(|argument| text::from_server(argument.to_bytes())).collect())
        }
    }

    pub fn has_column(&self, name: &str) -> bool {
        // SAFETY: the relation is open.
        unsafe { pg_sys::SPI_fnumber(self.shape(), text::to_cstring(name)) > 0 }
    }

    pub fn text_column(&self, name: &str) -> Result<TextColumn> {
        let (number, declared) = self.column(name)?;
        // SAFETY: catalog look-ups.
        let is_text = unsafe {
            pg_sys::IsBinaryCoercible(declared, pg_sys::TEXTOID)
                || pg_sys::getBaseType(declared) == pg_sys::BPCHAROID
        };
        is_text.then_some(TextColumn(number)).ok_or_else(|| wrong_type(name, "a text type"))
    }

    pub fn column_of<T: SqlType>(&self, name: &str) -> Result<Column<T>> {
        let (number, declared) = self.column(name)?;
        // SAFETY: catalog look-ups. The type is in the schema of the trigger's function.
        let (base, expected) = unsafe {
            let expected = pg_sys::GetSysCacheOid(
                pg_sys::SysCacheIdentifier::TYPENAMENSP as i32,
                pg_sys::Anum_pg_type_oid as i16,
                text::to_cstring(&T::sql_type()).into(),
                pg_sys::get_func_namespace(self.function).into(),
                Datum::null(),
                Datum::null(),
            );
            (pg_sys::getBaseType(declared), expected)
        };
        if base != expected {
            return Err(wrong_type(name, &format!("type {}", T::sql_type())));
        }
        Ok(Column { number, domain: (declared != base).then_some(declared), values: PhantomData })
    }

    fn column(&self, name: &str) -> Result<(c_int, Oid)> {
        // SAFETY: the relation is open, and the number is checked before it is used.
        unsafe {
            let number = pg_sys::SPI_fnumber(self.shape(), text::to_cstring(name));
            if number <= 0 {
                let message = format!("column {} does not exist", quoted(name));
                return Err(Error::new(Code::ERRCODE_UNDEFINED_COLUMN, message));
            }
            if pg_sys::get_attgenerated((*self.data.tg_relation).rd_id, number as i16) != 0 {
                let message = format!("column {} is generated after triggers run", quoted(name));
                return Err(Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message));
            }
            Ok((number, pg_sys::SPI_gettypeid(self.shape(), number)))
        }
    }

    fn shape(&self) -> pg_sys::TupleDesc {
        // SAFETY: the relation is open while its trigger runs.
        unsafe { (*self.data.tg_relation).rd_att }
    }

    fn old(&self) -> Option<pg_sys::HeapTuple> {
        pgrx::trigger_fired_by_update(self.data.tg_event).then_some(self.data.tg_trigtuple)
    }

    pub fn unchanged(&self) -> NewRow {
        NewRow(self.old().map_or(self.data.tg_trigtuple, |_| self.data.tg_newtuple))
    }

    fn datum(&self, row: pg_sys::HeapTuple, number: c_int) -> Option<Datum> {
        let mut null = false;
        // SAFETY: the row is one of the trigger's, and the column is one of its relation's.
        let datum = unsafe { pg_sys::SPI_getbinval(row, self.shape(), number, &mut null) };
        (!null).then_some(datum)
    }

    fn text_in<const N: usize>(
        &self,
        row: pg_sys::HeapTuple,
        column: &TextColumn,
    ) -> Result<Option<Prefix<N>>> {
        // SAFETY: the column's type was checked.
        self.datum(row, column.0).map(|datum| unsafe { Prefix::from_datum(datum) }).transpose()
    }

    pub fn text<const N: usize>(&self, column: &TextColumn) -> Result<Option<Prefix<N>>> {
        self.text_in(self.unchanged().0, column)
    }

    /// The text before an update. It is `None` for NULL, and in an insert.
    pub fn old_text<const N: usize>(&self, column: &TextColumn) -> Result<Option<Prefix<N>>> {
        self.old().map_or(Ok(None), |row| self.text_in(row, column))
    }

    fn value_in<T: FromSql<'a>>(
        &self,
        row: pg_sys::HeapTuple,
        column: &Column<T>,
    ) -> Result<Option<T>> {
        // SAFETY: the column's type was checked, and the row lives as long as the call.
        self.datum(row, column.number).map(|datum| unsafe { T::from_datum(datum) }).transpose()
    }

    pub fn value<T: FromSql<'a>>(&self, column: &Column<T>) -> Result<Option<T>> {
        self.value_in(self.unchanged().0, column)
    }

    /// The value before an update. It is `None` for NULL, and in an insert.
    pub fn old_value<T: FromSql<'a>>(&self, column: &Column<T>) -> Result<Option<T>> {
        self.old().map_or(Ok(None), |row| self.value_in(row, column))
    }

    pub fn has_value<T>(&self, column: &Column<T>) -> bool {
        self.datum(self.unchanged().0, column.number).is_some()
    }

    pub fn with_value<T: ToSql>(&self, column: &Column<T>, value: Option<T>) -> NewRow {
        let value = value.to_datum();
        // SAFETY: the column's type was checked.
        unsafe {
            if let Some(domain) = column.domain {
                let (datum, null) = (value.unwrap_or(Datum::null()), value.is_none());
                pg_sys::domain_check(datum, null, domain, ptr::null_mut(), ptr::null_mut());
            }
            self.with_datum(column.number, value)
        }
    }

    /// # Safety
    /// The value is of the column's type.
    unsafe fn with_datum(&self, mut number: c_int, value: Option<Datum>) -> NewRow {
        let (mut null, mut value) = (value.is_none(), value.unwrap_or(Datum::null()));
        let (row, shape) = (self.unchanged().0, self.shape());
        // SAFETY: the server checks the number, and each array has the one entry announced.
        NewRow(unsafe {
            pg_sys::heap_modify_tuple_by_cols(
                row,
                shape,
                1,
                &raw mut number,
                &raw mut value,
                &raw mut null,
            )
        })
    }
}

/// What a trigger can do without knowing the types of its columns.
impl RowTrigger<'_> {
    pub fn oid(&self) -> Oid {
        // SAFETY: the trigger's description lives as long as the call.
        unsafe { (*self.data.tg_trigger).tgoid }
    }

    pub fn name(&self) -> String {
        // SAFETY: the trigger's description lives as long as the call.
        text::from_server(unsafe { CStr::from_ptr((*self.data.tg_trigger).tgname) }.to_bytes())
    }

    pub fn table(&self) -> Oid {
        // SAFETY: the relation is open while its trigger runs.
        unsafe { (*self.data.tg_relation).rd_id }
    }

    pub fn is_insert(&self) -> bool {
        self.old().is_none()
    }

    pub fn any_column(&self, name: &str) -> Result<AnyColumn> {
        Ok(AnyColumn(self.column(name)?.0))
    }

    fn type_of(&self, column: AnyColumn) -> Oid {
        // SAFETY: the server checks the number. A dropped column has no type.
        unsafe { pg_sys::SPI_gettypeid(self.shape(), column.0) }
    }

    pub fn still_has(&self, column: AnyColumn) -> bool {
        self.type_of(column) != Oid::INVALID
    }

    pub fn is_null(&self, column: AnyColumn) -> bool {
        self.datum(self.unchanged().0, column.0).is_none()
    }

    /// Whether an update changes any byte of a column. It fetches no value that was left alone.
    pub fn was_changed(&self, column: AnyColumn) -> bool {
        // It compares two values as they are stored, and cannot fail for a column's own.
        unsafe extern "C" {
            fn datumIsEqual(a: Datum, b: Datum, is_by_value: bool, length: c_int) -> bool;
        }
        let Some(old) = self.old() else { return false };
        let (old, new) = (self.datum(old, column.0), self.datum(self.unchanged().0, column.0));
        let (Some(old), Some(new)) = (old, new) else { return old.is_some() != new.is_some() };
        let (mut length, mut is_by_value) = (0, false);
        // SAFETY: both values are of this type, and a length of -1 means a varlena.
        unsafe {
            pg_sys::get_typlenbyval(self.type_of(column), &mut length, &mut is_by_value);
            !(datumIsEqual(old, new, is_by_value, length.into())
                || length == -1 && with_bytes(old, |old| with_bytes(new, |new| old == new)))
        }
    }

    /// The new value as its type prints it.
    pub fn text_form(&self, column: AnyColumn) -> Option<String> {
        // SAFETY: the server returns null, or a C string that lives until the next row.
        unsafe {
            let printed = pg_sys::SPI_getvalue(self.unchanged().0, self.shape(), column.0);
            (!printed.is_null()).then(|| text::from_server(CStr::from_ptr(printed).to_bytes()))
        }
    }

    pub fn with_null(&self, column: AnyColumn) -> NewRow {
        // SAFETY: NULL is of every type.
        unsafe { self.with_datum(column.0, None) }
    }
}

fn wrong_type(column: &str, expected: &str) -> Error {
    let message = format!("column {} is not of {expected}", quoted(column));
    Error::new(Code::ERRCODE_DATATYPE_MISMATCH, message)
}

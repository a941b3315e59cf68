//! SQL arrays.

use std::ffi::{c_char, c_int};
use std::{ptr, slice};

use pgrx::pg_sys::{self, Datum, Oid};

use super::call::{Call, Returned};
use super::value::{FromSql, ToSql, Typed};
use crate::pg::error::Result;

/// The elements of an array in storage order, with its shape.
pub struct Array<T> {
    items: Vec<Option<T>>,
    lengths: Vec<c_int>,
    lower_bounds: Vec<c_int>,
}

impl<T> Array<T> {
    pub fn items(&self) -> &[Option<T>] {
        &self.items
    }

    pub fn dimensions(&self) -> usize {
        self.lengths.len()
    }

    /// The same shape and NULLs, with `values` in place of the other elements.
    pub fn refill<U>(self, values: impl IntoIterator<Item = U>) -> Array<U> {
        let mut values = values.into_iter();
        let items = self.items.into_iter().map(|item| item.and_then(|_| values.next())).collect();
        Array { items, lengths: self.lengths, lower_bounds: self.lower_bounds }
    }
}

impl<T> FromIterator<T> for Array<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let items: Vec<_> = values.into_iter().map(Some).collect();
        Self { lengths: vec![items.len() as c_int], lower_bounds: vec![1], items }
    }
}

/// The length, whether it is passed by value, and the alignment of a type.
fn layout(element: Oid) -> (c_int, bool, c_char) {
    let (mut length, mut by_value, mut alignment) = (0, false, 0);
    // SAFETY: the pointers are to locals.
    unsafe { pg_sys::get_typlenbyvalalign(element, &mut length, &mut by_value, &mut alignment) };
    (length.into(), by_value, alignment)
}

impl<T: FromSql> FromSql for Array<T> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: the datum is an array of `T`. Its header is followed by the length, then the
        // lower bound, of each dimension; `deconstruct_array` returns `count` values and flags.
        unsafe {
            let array = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            let (element, dimensions) = ((*array).elemtype, (*array).ndim as usize);
            let shape = slice::from_raw_parts(array.add(1).cast::<c_int>(), 2 * dimensions);
            let (length, by_value, alignment) = layout(element);
            let (mut values, mut nulls, mut count) = (ptr::null_mut(), ptr::null_mut(), 0);
            pg_sys::deconstruct_array(
                array,
                element,
                length,
                by_value,
                alignment,
                &mut values,
                &mut nulls,
                &mut count,
            );
            let item = |i| {
                pg_sys::check_for_interrupts!();
                (!*nulls.add(i)).then(|| T::from_datum(*values.add(i))).transpose()
            };
            Ok(Self {
                items: (0..count as usize).map(item).collect::<Result<_>>()?,
                lengths: shape[..dimensions].to_vec(),
                lower_bounds: shape[dimensions..].to_vec(),
            })
        }
    }
}

impl<T: ToSql> Array<T> {
    fn build(mut self, element: Oid) -> Datum {
        let (mut values, mut nulls) = split_nulls(self.items.iter().map(ToSql::to_datum));
        let (length, by_value, alignment) = layout(element);
        // SAFETY: the shape covers exactly the items, which are of type `element`.
        let array = unsafe {
            pg_sys::construct_md_array(
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
                self.lengths.len() as c_int,
                self.lengths.as_mut_ptr(),
                self.lower_bounds.as_mut_ptr(),
                element,
                length,
                by_value,
                alignment,
            )
        };
        array.into()
    }
}

/// Values and NULL flags apart, as the server takes them.
pub(super) fn split_nulls(
    datums: impl IntoIterator<Item = Option<Datum>>,
) -> (Vec<Datum>, Vec<bool>) {
    datums.into_iter().map(|datum| (datum.unwrap_or(Datum::null()), datum.is_none())).unzip()
}

impl<T: ToSql> Returned for Array<T> {
    fn deliver(self, call: &Call) -> Result<Option<Datum>> {
        // SAFETY: catalog look-ups of the function that is running.
        let element =
            unsafe { pg_sys::get_element_type(pg_sys::get_func_rettype(call.function())) };
        Ok(Some(self.build(element)))
    }
}

impl<T: ToSql> Returned for Option<Array<T>> {
    fn deliver(self, call: &Call) -> Result<Option<Datum>> {
        self.map_or(Ok(None), |array| array.deliver(call))
    }
}

impl<T: ToSql + Typed> ToSql for Vec<T> {
    fn to_datum(&self) -> Option<Datum> {
        Some(self.iter().collect::<Array<_>>().build(T::TYPE))
    }
}

impl Typed for Vec<String> {
    const TYPE: Oid = pg_sys::TEXTARRAYOID;
}

impl Typed for Vec<i32> {
    const TYPE: Oid = pg_sys::INT4ARRAYOID;
}

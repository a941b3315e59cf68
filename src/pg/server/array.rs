//! SQL arrays. An argument is read where it lies, one element at a time, so that its size can be
//! checked before anything is allocated for it.

use std::ffi::{c_char, c_int};
use std::marker::PhantomData;
use std::{ptr, slice};

use pgrx::pg_sys::{self, Datum, Oid};

use super::call::{Call, Returned};
use super::value::{BuiltIn, FromSql, SqlType, ToSql};
use crate::pg::error::{Error, Result};

/// An array of `T` that a function was given.
pub struct Array<'a, T>(&'a pg_sys::ArrayType, PhantomData<T>);

impl<'a, T> FromSql<'a> for Array<'a, T> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: the datum is an array, and a detoasted copy lives until the next row.
        Ok(Self(unsafe { &*pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast() }, PhantomData))
    }
}

impl<'a, T: FromSql<'a>> Array<'a, T> {
    pub fn dimensions(&self) -> usize {
        self.0.ndim as usize
    }

    /// The length of each dimension, then the lower bound of each.
    fn shape(&self) -> &'a [c_int] {
        // SAFETY: these follow an array's header.
        unsafe { slice::from_raw_parts(ptr::from_ref(self.0).add(1).cast(), 2 * self.dimensions()) }
    }

    /// The number of elements, NULLs included.
    pub fn cardinality(&self) -> usize {
        let lengths = self.shape()[..self.dimensions()].iter().map(|&length| length as usize);
        lengths.reduce(|product, length| product * length).unwrap_or(0)
    }

    /// The elements in storage order, with `None` for NULL.
    pub fn elements(&self) -> impl Iterator<Item = Result<Option<T>>> {
        let array = ptr::from_ref(self.0).cast_mut();
        // SAFETY: the array is plain, and the server only reads it.
        let iterator = unsafe { pg_sys::array_create_iterator(array, 0, ptr::null_mut()) };
        std::iter::from_fn(move || {
            pg_sys::check_for_interrupts!();
            let (mut value, mut is_null) = (Datum::null(), false);
            // SAFETY: each element is of the type that `T` reads, and lies within the array.
            unsafe {
                pg_sys::array_iterate(iterator, &mut value, &mut is_null)
                    .then(|| (!is_null).then(|| T::from_datum(value)).transpose())
            }
        })
    }

    /// An array of the same shape, whose elements are still to be pushed.
    pub fn same_shape<U>(&self) -> NewArray<U> {
        NewArray { shape: Some(self.shape().to_vec()), ..NewArray::default() }
    }
}

/// An array of `T` that a function returns. Its elements go into the server's memory as they come.
pub struct NewArray<T> {
    values: Vec<Datum>,
    nulls: Vec<bool>,
    /// The array's dimensions, as [`Array::shape`] gives them. By default it has one dimension.
    shape: Option<Vec<c_int>>,
    elements: PhantomData<T>,
}

impl<T> Default for NewArray<T> {
    fn default() -> Self {
        Self { values: Vec::new(), nulls: Vec::new(), shape: None, elements: PhantomData }
    }
}

impl<T: ToSql> NewArray<T> {
    pub fn push(&mut self, element: Option<T>) {
        let datum = element.to_datum();
        self.values.push(datum.unwrap_or(Datum::null()));
        self.nulls.push(datum.is_none());
    }

    fn build(mut self, element: Oid) -> Result<Datum> {
        let mut shape = self.shape.unwrap_or_else(|| vec![self.values.len() as c_int, 1]);
        let dimensions = shape.len() / 2;
        let (lengths, lower_bounds) = shape.split_at_mut(dimensions);
        if lengths.iter().copied().reduce(|a, b| a * b).unwrap_or(0) as usize != self.values.len() {
            return Err(Error::internal("an array does not have the elements of its shape"));
        }
        let (length, by_value, alignment) = layout(element);
        // SAFETY: the shape covers exactly the values, which are of type `element`.
        let array = unsafe {
            pg_sys::construct_md_array(
                self.values.as_mut_ptr(),
                self.nulls.as_mut_ptr(),
                dimensions as c_int,
                lengths.as_mut_ptr(),
                lower_bounds.as_mut_ptr(),
                element,
                length,
                by_value,
                alignment,
            )
        };
        Ok(array.into())
    }
}

impl<T: ToSql> FromIterator<T> for NewArray<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut array = Self::default();
        values.into_iter().for_each(|value| array.push(Some(value)));
        array
    }
}

/// A type's length, whether it is passed by value, and its alignment.
fn layout(element: Oid) -> (c_int, bool, c_char) {
    let (mut length, mut by_value, mut alignment) = (0, false, 0);
    // SAFETY: the pointers are to locals.
    unsafe { pg_sys::get_typlenbyvalalign(element, &mut length, &mut by_value, &mut alignment) };
    (length.into(), by_value, alignment)
}

/// Parts the values from the NULL flags, as the server takes them.
pub(super) fn split_nulls(
    datums: impl IntoIterator<Item = Option<Datum>>,
) -> (Vec<Datum>, Vec<bool>) {
    datums.into_iter().map(|datum| (datum.unwrap_or(Datum::null()), datum.is_none())).unzip()
}

impl<T: ToSql + SqlType> Returned for NewArray<T> {
    fn deliver(self, call: &Call) -> Result<Option<Datum>> {
        // SAFETY: catalog look-ups of the function that is running.
        let element =
            unsafe { pg_sys::get_element_type(pg_sys::get_func_rettype(call.function())) };
        self.build(element).map(Some)
    }
}

impl<T: ToSql + SqlType> Returned for Option<NewArray<T>> {
    fn deliver(self, call: &Call) -> Result<Option<Datum>> {
        self.map_or(Ok(None), |array| array.deliver(call))
    }
}

impl<T: ToSql + BuiltIn> ToSql for Vec<T> {
    fn to_datum(&self) -> Option<Datum> {
        self.iter().collect::<NewArray<_>>().build(T::TYPE).ok()
    }
}

impl<T: SqlType> SqlType for Vec<T> {
    fn sql_type() -> String {
        T::sql_type() + "[]"
    }
}

impl<T: SqlType> SqlType for Array<'_, T> {
    fn sql_type() -> String {
        Vec::<T>::sql_type()
    }
}

impl<T: SqlType> SqlType for NewArray<T> {
    fn sql_type() -> String {
        Vec::<T>::sql_type()
    }
}

impl BuiltIn for Vec<String> {
    const TYPE: Oid = pg_sys::TEXTARRAYOID;
}

impl BuiltIn for Vec<i32> {
    const TYPE: Oid = pg_sys::INT4ARRAYOID;
}

//! The server's lists of pointers, and values in its memory.
#![allow(unsafe_code)]

use pgrx::pg_sys::{self, List};

/// The addresses of a list's pointers.
///
/// # Safety
/// `list` is empty or a live list of `T`.
pub unsafe fn cells<T>(list: *mut List) -> Vec<*mut *mut T> {
    // SAFETY: a list has `length` cells, each of which starts with its pointer.
    unsafe {
        let cell =
            |list: &List| (0..list.length as usize).map(|i| list.elements.add(i).cast()).collect();
        list.as_ref().map(cell).unwrap_or_default()
    }
}

/// # Safety
/// As for [`cells`].
pub unsafe fn items<T>(list: *mut List) -> Vec<*mut T> {
    // SAFETY: the caller vouches for the list.
    unsafe { cells(list).into_iter().map(|cell| *cell).collect() }
}

pub fn list<T>(pointers: impl IntoIterator<Item = *mut T>) -> *mut List {
    // SAFETY: `lappend` starts a list when given none, and does not follow the pointer.
    let append = |list, item: *mut T| unsafe { pg_sys::lappend(list, item.cast()) };
    pointers.into_iter().fold(std::ptr::null_mut(), append)
}

/// Moves `value` into the planner's or the executor's current memory context.
pub fn allocate<T>(value: T) -> *mut T {
    // SAFETY: `palloc` returns aligned memory of the size asked for.
    unsafe {
        let place = pg_sys::palloc(size_of::<T>()).cast::<T>();
        place.write(value);
        place
    }
}

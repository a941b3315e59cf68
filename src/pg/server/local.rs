//! State that a backend keeps between calls.

/// Declares a value with `NAME.with(|cell| ...)`, starting from its default. It is never dropped:
/// a backend that is terminated exits while other threads may still be using it.
macro_rules! backend_local {
    ($(#[$about:meta])* static $name:ident: $kind:ty;) => {
        thread_local! {
            $(#[$about])*
            static $name: ::std::mem::ManuallyDrop<::std::cell::RefCell<$kind>> = Default::default();
        }
    };
}
pub(crate) use backend_local;

//! What a guest in a long-lived server process needs from the operating system.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ptr;

/// Runs `spawn` with every signal blocked. Threads inherit the mask, so the server's signal
/// handlers only ever run on its own thread.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is the one that `pthread_sigmask` gave out.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }

    let (mut all, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: both pointers are to live sets, and all zeros is a valid set.
    let _restore = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        Restore(before.assume_init())
    };
    spawn()
}

/// Gives the calling thread a tenth of another's share of a core that both want.
pub fn yield_to_other_threads() {
    #[cfg(target_os = "linux")]
    // SAFETY: it only changes a priority, which on Linux is the thread's own.
    unsafe {
        libc::nice(10);
    }
}

/// This hands freed memory back to the system when it is dropped. Declare it first in work that
/// needs much more memory than the process will go on to need, so that it is dropped last.
pub struct ReleaseMemory;

impl Drop for ReleaseMemory {
    fn drop(&mut self) {
        #[cfg(target_env = "gnu")]
        // SAFETY: `malloc_trim` is thread-safe and touches only free memory.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}

/// Maps all of `file` at once, read-only and shared with other processes.
pub fn map(file: &std::fs::File) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: only cache files are mapped. They are read-only and replaced by renaming, never
    // rewritten, and one that was changed by force is noticed before its next use.
    unsafe { memmap2::MmapOptions::new().populate().map(file) }
}

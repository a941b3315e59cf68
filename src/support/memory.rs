//! Asking for memory before it is needed.
//!
//! A failed allocation in Rust aborts the process, and PostgreSQL then restarts every connection.
//! So work whose memory grows with its input has a limit, and asks here before it starts.

use memmap2::MmapMut;

use crate::{Error, Result};

/// Less than this is not worth a system call.
const MIN_CHECKED_BYTES: usize = 1 << 20;

/// Fails unless the system would grant `bytes` more now. The memory is never touched, so this sees
/// a limit on the address space and strict overcommit, which are what make an allocation fail.
pub fn require(action: &str, bytes: usize) -> Result<()> {
    let is_granted = |bytes| MmapMut::map_anon(bytes).is_ok();
    if bytes < MIN_CHECKED_BYTES || is_granted(bytes) {
        return Ok(());
    }
    let needed_mb = bytes.div_ceil(1 << 20);
    let mut free_mb = 0;
    for step in (0..=needed_mb.ilog2()).rev().map(|bit| 1 << bit) {
        if free_mb + step < needed_mb && is_granted((free_mb + step) << 20) {
            free_mb += step;
        }
    }
    Err(Error::Limit {
        what: format!("out of memory: the memory in MB that it takes to {action}"),
        value: needed_mb as u64,
        limit: free_mb as u64,
    })
}

/// An upper bound on the number of values in a JSON document.
pub fn json_values(json: &[u8]) -> usize {
    1 + json.iter().filter(|byte| b",[{".contains(byte)).count()
}

/// An upper bound on the memory that a JSON document takes as a tree of values. An object with one
/// key takes a whole node of a B-tree.
pub fn of_json(json: &[u8]) -> usize {
    let objects = json.iter().filter(|&&byte| byte == b'{').count();
    2 * json.len() + 160 * json_values(json) + 640 * objects
}

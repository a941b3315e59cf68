//! What can go wrong in the core. Each variant maps to one SQLSTATE.

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument or option outside its domain.
    #[error("{name} must be {expected}, not {value}")]
    Invalid { name: String, expected: String, value: String },

    #[error("unknown option {}", quoted(key))]
    UnknownOption { key: String, nearest: &'static str },

    #[error("{owner} has no label {}", quoted(label))]
    UnknownLabel { owner: String, label: String, labels: Vec<String> },

    /// A stored or typed value that cannot be read.
    #[error("malformed {what}: {cause}")]
    Malformed { what: String, cause: String },

    /// Rows that are well formed but cannot serve the request.
    #[error("{problem}")]
    Unsuitable { problem: String, hint: String },

    #[error("{what} is {value}, above the limit of {limit}")]
    Limit { what: String, value: u64, limit: u64 },

    #[error("{problem}")]
    Unsupported { problem: String, hint: String },

    #[error("could not {action} {}: {source}", quoted(&path.to_string_lossy()))]
    Io { action: &'static str, path: PathBuf, source: std::io::Error },

    #[error("could not download {}: {cause}", quoted(name))]
    Download { name: String, cause: String },

    #[error("cancelled")]
    Cancelled,

    #[error("tensor operation failed: {0}")]
    Tensor(#[from] candle_core::Error),
}

impl Error {
    pub fn invalid(name: impl Display, expected: impl Display, value: impl Display) -> Self {
        Self::Invalid {
            name: name.to_string(),
            expected: expected.to_string(),
            value: value.to_string(),
        }
    }

    pub fn malformed(what: impl Display, cause: impl Display) -> Self {
        Self::Malformed { what: what.to_string(), cause: cause.to_string() }
    }

    pub fn unsuitable(problem: impl Display, hint: impl Display) -> Self {
        Self::Unsuitable { problem: problem.to_string(), hint: hint.to_string() }
    }

    pub fn unsupported(problem: impl Display, hint: impl Display) -> Self {
        Self::Unsupported { problem: problem.to_string(), hint: hint.to_string() }
    }

    /// Makes a closure for `map_err`, as in `fs::read(path).map_err(Error::io("read", path))`.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    /// candle passes on the errors of the driver and of cuBLAS only as text.
    pub(crate) fn is_out_of_device_memory(&self) -> bool {
        let Self::Tensor(cause) = self else { return false };
        let cause = cause.to_string();
        ["CUDA_ERROR_OUT_OF_MEMORY", "CUBLAS_STATUS_ALLOC_FAILED"]
            .iter()
            .any(|code| cause.contains(code))
    }

    /// Whether a device, or a limit on the use of one, may be too small for the work.
    pub(crate) fn is_lack_of_room(&self) -> bool {
        matches!(self, Self::Limit { .. }) || self.is_out_of_device_memory()
    }

    /// Says what the user can do about the error.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::UnknownOption { nearest, .. } => Some(format!("Did you mean \"{nearest}\"?")),
            Self::UnknownLabel { labels, .. } => {
                Some(format!("Its labels are {}.", listed(labels)))
            }
            Self::Unsuitable { hint, .. } | Self::Unsupported { hint, .. } => Some(hint.clone()),
            _ if self.is_out_of_device_memory() => {
                Some("Free some of the GPU's memory, or set enn.device to cpu.".to_owned())
            }
            _ => None,
        }
    }
}

/// Refuses `value` when it is above `limit`.
pub fn within_limit(what: impl Display, value: usize, limit: usize) -> Result<()> {
    if value > limit {
        let (value, limit) = (value as u64, limit as u64);
        return Err(Error::Limit { what: what.to_string(), value, limit });
    }
    Ok(())
}

/// Readies a user's text for a message. It is quoted, shortened, and unable to forge a log line.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 200;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Lists names for a message, as in `"a", "b" and "c"`.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    let names: Vec<_> = names.iter().map(|name| quoted(name.as_ref())).collect();
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

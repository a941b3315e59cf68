//! Packed models on disk, mapped by every process that uses them. Nothing here is precious: a
//! file that is missing or damaged is built again.
//!
//! A file is named by [`crate::model::Manifest::reader`], so models with the same reader share one.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use memmap2::Mmap;

use crate::kernels::Kernel;
use crate::kernels::sections::{LINE, SectionWriter};
use crate::opinion::Fingerprint;
use crate::support::os;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// A cache file starts with these bytes, whose digits are the version of the packed layout.
const MAGIC: &[u8; 8] = b"pgenn002";
const EXTENSION: &str = "packed";

pub struct Cache {
    folder: PathBuf,
    /// The folder's lock, if this value holds it for as long as it lives.
    turn: Option<File>,
}

/// A packed model's sections, mapped from the cache or else held by this process alone.
pub(super) enum Packed {
    Shared { memory: Mmap, file: File, stamp: Stamp },
    Private(Mmap),
}

/// Whatever is done to a file alters one of these.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    /// The file's size, and the time of its last write.
    content: (u64, i64, i64),
    links: u64,
    changed: (i64, i64),
}

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|meta| Stamp {
        content: (meta.len(), meta.mtime(), meta.mtime_nsec()),
        links: meta.nlink(),
        changed: (meta.ctime(), meta.ctime_nsec()),
    })
}

impl Packed {
    pub fn sections(&self) -> &[u8] {
        match self {
            Self::Shared { memory, .. } => &memory[LINE..],
            Self::Private(memory) => memory,
        }
    }

    pub fn is_intact(&self) -> bool {
        match self {
            Self::Shared { file, stamp: then, .. } => stamp(file).is_ok_and(|now| now == *then),
            Self::Private(_) => true,
        }
    }

    /// Whether the mapped bytes are still right, which they are after the file was only removed.
    #[cfg(feature = "pg")]
    pub fn is_readable(&self) -> bool {
        let Self::Shared { file, stamp: then, .. } = self else { return true };
        stamp(file).is_ok_and(|now| now == *then || now.links == 0 && now.content == then.content)
    }
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, turn: None }
    }

    /// Lists the models that have a file in the cache.
    pub fn fingerprints(&self) -> Vec<Fingerprint> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        (entries.map(|entry| entry.path()))
            .filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION))
            .filter_map(|path| path.file_stem()?.to_str()?.to_owned().try_into().ok())
            .collect()
    }

    /// Removes a model's file. Processes that have it mapped are not disturbed.
    pub fn remove(&self, fingerprint: Fingerprint) {
        fs::remove_file(self.path(fingerprint)).ok();
    }

    /// Whether a model's file was written before `time`, and no process has it open now.
    #[cfg(feature = "pg")]
    pub(crate) fn is_idle_since(
        &self,
        fingerprint: Fingerprint,
        time: std::time::SystemTime,
    ) -> bool {
        File::open(self.path(fingerprint)).is_ok_and(|file| {
            file.metadata().and_then(|meta| meta.modified()).is_ok_and(|written| written < time)
                && file.try_lock().is_ok()
        })
    }

    /// Waits until no other process is building, and keeps them all from it while the result lives.
    /// The wait ends the moment that the lock is free, ahead of those who poll for it.
    #[cfg(feature = "pg")]
    pub(crate) fn with_next_turn(self) -> Result<Self> {
        let turn = File::open(&self.folder).and_then(|folder| folder.lock().map(|()| folder));
        Ok(Self { turn: Some(turn.map_err(Error::io("lock", &self.folder))?), ..self })
    }

    /// Builds at most one model at a time, so that many new connections do the work once and
    /// need the memory once. Where the file cannot be written, the process keeps a private copy.
    pub(super) fn open_or_build(
        &self,
        fingerprint: Fingerprint,
        watch: &dyn Watch,
        build: impl FnOnce() -> Result<SectionWriter>,
    ) -> Result<Packed> {
        if let Ok(packed) = self.open(fingerprint) {
            return Ok(packed);
        }
        let turn = self.wait_for_turn(watch)?;
        if let Ok(packed) = self.open(fingerprint) {
            return Ok(packed);
        }
        if turn.is_ok() {
            watch.building_cache();
        }
        let sections = build()?;
        let written = turn.and_then(|_turn| {
            self.write(fingerprint, sections.bytes())?;
            self.open(fingerprint)
        });
        written.or_else(|cause| {
            let cause = Error::io("write the model cache in", &self.folder)(cause);
            watch.notice(&format!("{cause}; this connection keeps its own copy of the model"));
            sections.finish().map(Packed::Private)
        })
    }

    fn path(&self, fingerprint: Fingerprint) -> PathBuf {
        self.folder.join(format!("{fingerprint}.{EXTENSION}"))
    }

    fn open(&self, fingerprint: Fingerprint) -> io::Result<Packed> {
        let file = File::open(self.path(fingerprint))?;
        // The lock only shows that the file is in use, and the mapping works without it.
        file.try_lock_shared().ok();
        let stamp = stamp(&file)?;
        let memory = os::map(&file)?;
        match memory.split_at_checked(LINE) {
            Some((found, sections)) if *found == header(fingerprint, sections) => {
                Ok(Packed::Shared { memory, file, stamp })
            }
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// The folder itself is the lock, which dies with its holder.
    fn wait_for_turn(&self, watch: &dyn Watch) -> Result<io::Result<File>> {
        if let Some(turn) = &self.turn {
            return Ok(turn.try_clone());
        }
        let folder = match fs::create_dir_all(&self.folder).and_then(|()| File::open(&self.folder))
        {
            Ok(folder) => folder,
            failed => return Ok(failed),
        };
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Ok(folder)),
                Err(TryLockError::Error(cause)) => return Ok(Err(cause)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            }
            watch.check()?;
        }
    }

    /// Writes a model's file. It needs no fsync, because a file that a crash has torn fails its
    /// checksum.
    fn write(&self, fingerprint: Fingerprint, sections: &[u8]) -> io::Result<()> {
        // One name for every draft, so that a killed process leaves at most one behind.
        let draft = self.folder.join("draft");
        fs::remove_file(&draft).ok();
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o440).open(&draft)?;
        (file.write_all(&header(fingerprint, sections)))
            .and_then(|()| file.write_all(sections))
            .and_then(|()| fs::rename(&draft, self.path(fingerprint)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

fn header(fingerprint: Fingerprint, sections: &[u8]) -> Vec<u8> {
    let checksum = u64::from(crc32fast::hash(sections));
    let mut header =
        [*MAGIC, fingerprint.0, (sections.len() as u64).to_ne_bytes(), checksum.to_ne_bytes()]
            .concat();
    // A data directory may move to a processor that needs other packing.
    header.extend(Kernel::best().name().as_bytes());
    header.resize(LINE, 0);
    header
}

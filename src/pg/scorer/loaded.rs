//! The readers that this backend has open. Each serves all the models that have it.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use super::builder::Loading;
use super::memo::Memo;
use super::themes::Asked;
use crate::engine::{ReleaseGpuMemory, Scorer};
use crate::model::Reading;
use crate::opinion::Fingerprint;
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::runtime;
use crate::pg::server::local::backend_local;
use crate::pg::settings::{self, Arithmetic};
use crate::support::os::ReleaseMemory;

/// This many models stay open between transactions.
const IDLE_MODELS: usize = 4;

/// Within a transaction more stay open, up to this many and this much private memory. Each takes
/// a file descriptor, of which the server leaves few to spare.
const MAX_MODELS: usize = 64;
const MAX_PRIVATE_BYTES: usize = 1 << 30;

pub struct Loaded {
    pub scorer: Scorer,
    reader: Fingerprint,
    arithmetic: Arithmetic,
    memo: RefCell<Memo<Reading>>,
    /// The lists of themes that it was last asked about, the most recent first.
    pub asked: RefCell<Vec<Rc<Asked>>>,
}

backend_local! {
    /// The open models, the most recently used first.
    static LOADED: Vec<Rc<Loaded>>;
}

impl Loaded {
    pub fn memo(&self) -> RefMut<'_, Memo<Reading>> {
        RefMut::map(self.memo.borrow_mut(), Memo::of_this_statement)
    }
}

/// Finds the version's reader, if it is open.
pub fn find(version: &Version) -> Result<Option<Rc<Loaded>>> {
    let arithmetic = settings::arithmetic()?;
    let is_wanted = |it: &Rc<Loaded>| it.arithmetic == arithmetic && it.reader == version.reader;
    Ok(LOADED.with(|loaded| {
        let mut loaded = loaded.borrow_mut();
        let index = loaded.iter().position(is_wanted)?;
        loaded[..=index].rotate_right(1);
        Some(Rc::clone(&loaded[0]))
    }))
}

/// The version's reader, opened if it is not open or if its cache file was damaged.
pub fn usable(version: &Version) -> Result<Rc<Loaded>> {
    match find(version)? {
        Some(known) if known.scorer.is_usable() => return Ok(known),
        Some(_) => drop(LOADED.with(|loaded| loaded.borrow_mut().remove(0))),
        None => {}
    }
    let (manifest, origin) = ((*version.manifest).clone(), version.origin.clone());
    let (cache, runtime) = (version.cache()?, runtime::current()?);
    let scorer =
        Scorer::open(manifest, origin, version, Some(&cache), &runtime, &Loading(version))?;
    let fresh = Rc::new(Loaded {
        scorer,
        reader: version.reader,
        arithmetic: settings::arithmetic()?,
        memo: RefCell::new(Memo::new()),
        asked: RefCell::default(),
    });
    LOADED.with(|loaded| {
        let mut loaded = loaded.borrow_mut();
        loaded.insert(0, Rc::clone(&fresh));
        // A query that has too many models usually takes them in turn. Closing the one used just
        // before keeps the others open, where closing the oldest would reload at every row.
        while is_overfull(&loaded) {
            loaded.remove(1);
        }
    });
    Ok(fresh)
}

fn is_overfull(loaded: &[Rc<Loaded>]) -> bool {
    let bytes: usize = loaded.iter().map(|model| model.scorer.private_bytes()).sum();
    loaded.len() > MAX_MODELS || loaded.len() > IDLE_MODELS && bytes > MAX_PRIVATE_BYTES
}

/// Closes all but the last few models. It runs at the end of each transaction, and cannot fail.
pub fn trim() {
    LOADED.with(|loaded| {
        if let Some(mut loaded) = loaded.try_borrow_mut().ok().filter(|it| it.len() > IDLE_MODELS) {
            let _release = (ReleaseMemory, ReleaseGpuMemory);
            loaded.truncate(IDLE_MODELS);
        }
    });
}

/// Lets go of every model, and of the threads and the memory of the device.
pub fn unload() {
    let _release = (ReleaseMemory, ReleaseGpuMemory);
    LOADED.with(|loaded| loaded.take());
    runtime::release();
}

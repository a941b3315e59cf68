//! The threads and the loaded models of this backend.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::catalog::Version;
use super::error::Result;
use super::recent::Recent;
use super::server::local::backend_local;
use super::server::snapshot::View;
use super::server::{report, session};
use super::settings::{self, Arithmetic};
use crate::engine::{Runtime, Scorer};
use crate::opinion::{Opinion, Origin};
use crate::watch::Watch;

/// Enough for `vacuity(t), dissonance(t)`, `(f(t)).*` and the frames of most window functions.
const REMEMBERED_TEXTS: usize = 128;

struct Loaded {
    scorer: Rc<Scorer>,
    /// The last results of the last statement.
    results: RefCell<Recent<View, Rc<Results>, 1>>,
}

type Results = RefCell<Recent<String, Opinion, REMEMBERED_TEXTS>>;

backend_local! {
    static RUNTIME: Recent<(Arithmetic, usize), Rc<Runtime>, 1>;
}

backend_local! {
    static LOADED: Recent<(Arithmetic, Origin), Rc<Loaded>, 4>;
}

/// Lets a cancel or a timeout stop the core, and passes its notices to the client.
pub struct Interrupts;

impl Watch for Interrupts {
    fn check(&self) -> crate::Result<()> {
        session::check_for_interrupts();
        Ok(())
    }

    fn notice(&self, message: &str) {
        report::notice(message);
    }
}

/// As the settings and the plan call for now.
pub fn runtime() -> Result<Rc<Runtime>> {
    let key @ (Arithmetic { device, precision, gpu_bytes }, threads) =
        (settings::arithmetic()?, settings::threads());
    if let Some(runtime) = RUNTIME.with(|current| current.borrow_mut().get(&key)) {
        return Ok(runtime);
    }
    let runtime = Rc::new(Runtime::new(threads, device, precision)?.with_gpu_bytes(gpu_bytes));
    RUNTIME.with(|current| current.borrow_mut().put(key, Rc::clone(&runtime)));
    Ok(runtime)
}

/// The rows that are worth gathering before they are scored. Asking starts no device.
pub fn batch_rows() -> usize {
    RUNTIME.with(|current| {
        current.borrow().latest().map_or(Runtime::CPU_TEXTS_AT_ONCE, |it| it.texts_at_once())
    })
}

/// Lets go of every model, and of the threads and the device.
pub fn unload() {
    let _release = crate::os::ReleaseMemory;
    LOADED.with(|loaded| loaded.take());
    RUNTIME.with(|current| current.take());
}

fn load(version: &Version) -> Result<Rc<Loaded>> {
    let key = (settings::arithmetic()?, version.origin.clone());
    let known = LOADED.with(|loaded| loaded.borrow_mut().get(&key));
    if let Some(known) = known.filter(|known| known.scorer.is_intact()) {
        return Ok(known);
    }
    let (manifest, origin) = ((*version.manifest).clone(), version.origin.clone());
    let (cache, runtime) = (version.cache()?, runtime()?);
    let scorer = Scorer::open(manifest, origin, version, Some(&cache), &runtime, &Interrupts)?;
    let fresh = Rc::new(Loaded { scorer: Rc::new(scorer), results: RefCell::default() });
    LOADED.with(|loaded| loaded.borrow_mut().put(key, Rc::clone(&fresh)));
    Ok(fresh)
}

/// For use at once, with [`runtime`].
pub fn scorer(version: &Version) -> Result<Rc<Scorer>> {
    Ok(Rc::clone(&load(version)?.scorer))
}

/// One opinion for each text, in order. Everything that scores comes through here.
pub fn opinions(version: &Version, texts: &[impl AsRef<str>]) -> Result<Vec<Opinion>> {
    let loaded = load(version)?;
    let results = loaded.results_of(View::current());
    // Each distinct text that is not remembered is scored once.
    let (mut new, mut places) = (Vec::new(), HashMap::new());
    let mut find = |text| {
        let place = || {
            *places.entry(text).or_insert_with(|| {
                new.push(text);
                new.len() - 1
            })
        };
        results.borrow_mut().get(text).ok_or_else(place)
    };
    let known: Vec<Result<Opinion, usize>> = texts.iter().map(|text| find(text.as_ref())).collect();
    let scored = loaded.scorer.opinions(&new, &*runtime()?, &Interrupts)?;
    for (text, opinion) in new.iter().zip(&scored).skip(new.len().saturating_sub(REMEMBERED_TEXTS))
    {
        results.borrow_mut().put((*text).to_owned(), opinion.clone());
    }
    Ok(known.into_iter().map(|known| known.unwrap_or_else(|place| scored[place].clone())).collect())
}

impl Loaded {
    fn results_of(&self, view: View) -> Rc<Results> {
        let mut last = self.results.borrow_mut();
        let results = last.get(&view).unwrap_or_default();
        last.put(view, Rc::clone(&results));
        results
    }
}

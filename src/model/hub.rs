//! Files from the Hugging Face hub, through the cache and the variables that its other clients use.

use std::env;
use std::path::PathBuf;
use std::sync::{Arc, Weak, mpsc};

use hf_hub::Cache;
use hf_hub::api::{Progress, sync::ApiBuilder};

use crate::error::quoted;
use crate::watch::{self, Watch};
use crate::{Error, Result};

/// The path of `file` of the model `name` in the hub's cache, downloaded if need be.
pub fn fetch(name: &str, file: &'static str, watch: &dyn Watch) -> Result<PathBuf> {
    check_name(name)?;
    let failed = |cause| Error::Download { name: format!("{name}/{file}"), cause };
    let cache =
        env::var_os("HF_HUB_CACHE").map_or_else(Cache::from_env, |at| Cache::new(at.into()));
    if let Some(path) = cache.model(name.to_owned()).get(file) {
        return Ok(path);
    }
    if env::var("HF_HUB_OFFLINE").is_ok_and(|value| is_true(&value)) {
        return Err(failed("it is not in the cache, and HF_HUB_OFFLINE is set".to_owned()));
    }
    let mut builder =
        ApiBuilder::from_env().with_cache_dir(cache.path().clone()).with_progress(false);
    if let Ok(token) = env::var("HF_TOKEN") {
        builder = builder.with_token(Some(token));
    }

    // A stalled socket cannot be interrupted, so the download has a thread that may be left behind.
    let wanted = Arc::new(());
    let progress = WhileWanted(Arc::downgrade(&wanted));
    let (sender, receiver) = mpsc::channel();
    let name = name.to_owned();
    let download = move || {
        sender.send(
            builder.build().and_then(|api| api.model(name).download_with_progress(file, progress)),
        )
    };
    crate::os::without_signals(|| std::thread::Builder::new().spawn(download))
        .map_err(|cause| failed(cause.to_string()))?;
    match watch::wait(&receiver, watch)? {
        Some(outcome) => outcome.map_err(|cause| failed(cause.to_string())),
        None => Err(failed("the hub's answer could not be read".to_owned())),
    }
}

fn is_true(value: &str) -> bool {
    ["1", "on", "yes", "true"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// The name becomes part of a URL and of a path.
fn check_name(name: &str) -> Result<()> {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if name.split('/').count() > 2 || !name.split('/').all(is_word) {
        return Err(Error::invalid("a hub name", "of the form owner/model", quoted(name)));
    }
    Ok(())
}

/// Ends a download that nobody waits for. The next one resumes it.
struct WhileWanted(Weak<()>);

impl Progress for WhileWanted {
    fn init(&mut self, _size: usize, _file: &str) {}

    fn update(&mut self, _bytes: usize) {
        if self.0.strong_count() == 0 {
            // The client offers no other way out. Unlike a panic, this runs no hook.
            std::panic::resume_unwind(Box::new(()));
        }
    }

    fn finish(&mut self) {}
}

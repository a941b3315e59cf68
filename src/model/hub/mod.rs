//! Files from the Hugging Face hub, through the cache and the variables that its other clients use.
//!
//! The hf-hub crate does not serve. Up to 0.5 it looks for a file's revision in the answer to a GET, and
//! mirrors give it only to a HEAD. Its 1.0 would link an async runtime and the Xet store, over a hundred
//! crates, into the server.

mod client;
mod download;
mod proxy;

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::{env, fs, thread};

use self::client::Client;
use self::download::Download;
use crate::support::error::quoted;
use crate::support::watch::{self, Watch};
use crate::{Error, Result};

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Whether a model has a file.
pub(super) enum Lookup {
    Found(PathBuf),
    Absent,
    /// The cache does not say, and `HF_HUB_OFFLINE` forbids asking.
    Unknown,
}

/// One commit of a model, so that its files belong together: the commit that the cache holds, or
/// else the one that is current when the first file is fetched.
pub(super) struct Snapshot {
    name: String,
    cache: PathBuf,
    commit: RefCell<Option<String>>,
}

impl Snapshot {
    pub fn of(name: &str) -> Result<Self> {
        if name.split('/').count() > 2 || !name.split('/').all(is_word) {
            return Err(Error::invalid("a hub name", "of the form owner/model", quoted(name)));
        }
        let cache =
            variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")));
        let cache = cache.ok_or_else(|| Error::Download {
            name: name.to_owned(),
            cause: "the server's user has no home folder for the cache; set HF_HOME".to_owned(),
        })?;
        let snapshot = Self { name: name.to_owned(), cache, commit: RefCell::new(None) };
        let cached = fs::read_to_string(snapshot.folder().join("refs/main")).ok();
        snapshot.commit.replace(cached.map(|it| it.trim().to_owned()).filter(|it| is_word(it)));
        Ok(snapshot)
    }

    fn folder(&self) -> PathBuf {
        self.cache.join(model_folder(&self.name))
    }

    /// Finds a file in the cache, or downloads it. Only the hub's 404 shows that it is absent.
    pub fn lookup(&self, file: &str, watch: &dyn Watch) -> Result<Lookup> {
        if let Some(commit) = &*self.commit.borrow() {
            let path = |kind| self.folder().join(kind).join(commit).join(file);
            if path("snapshots").exists() {
                return Ok(Lookup::Found(path("snapshots")));
            } else if path(".no_exist").exists() {
                return Ok(Lookup::Absent);
            }
        }
        let is_true = |it: String| ["1", "on", "yes", "true"].contains(&&*it.to_lowercase());
        if variable("HF_HUB_OFFLINE").is_some_and(is_true) {
            return Ok(Lookup::Unknown);
        }
        self.download(file, watch)
    }

    /// A stalled socket cannot be interrupted, so the download has a thread that may be left behind.
    fn download(&self, file: &str, watch: &dyn Watch) -> Result<Lookup> {
        let wanted = Arc::new(());
        let download = Download {
            client: Client::new(Arc::downgrade(&wanted)).map_err(|it| self.failure(file, it))?,
            cache: self.cache.clone(),
            name: self.name.clone(),
            commit: self.commit.borrow().clone(),
            file: file.to_owned(),
        };
        let (sender, receiver) = mpsc::channel();
        crate::support::os::without_signals(|| {
            thread::Builder::new().spawn(move || sender.send(download.run()).is_ok())
        })
        .map_err(|cause| self.failure(file, cause))?;
        let outcome = watch::wait(&receiver, watch)?
            .unwrap_or_else(|| Err("the hub's answer could not be read".into()));
        let Some((commit, path)) = outcome.map_err(|cause| self.failure(file, cause))? else {
            return Ok(Lookup::Absent);
        };
        self.commit.replace(Some(commit));
        Ok(Lookup::Found(path))
    }

    pub fn failure(&self, file: &str, cause: impl ToString) -> Error {
        Error::Download { name: format!("{}/{file}", self.name), cause: cause.to_string() }
    }
}

/// The folder in which the hub's clients keep the cache and the token.
fn home() -> Option<PathBuf> {
    variable("HF_HOME").map(PathBuf::from).or_else(|| {
        let caches = variable("XDG_CACHE_HOME").map(PathBuf::from);
        Some(caches.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("huggingface"))
    })
}

fn model_folder(name: &str) -> String {
    format!("models--{}", name.replace('/', "--"))
}

/// Reads an environment variable, and trims the space around it. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

/// Whether it can be one part of a URL and of a path.
fn is_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

//! Files from the Hugging Face hub, through the cache and the variables that its other clients use.
//!
//! hf-hub finds files in the cache, but its own downloads do not serve. Up to 0.5 it looks for a
//! file's revision in the answer to a GET, and mirrors give it only to a HEAD. 1.0 would link an
//! async runtime and the Xet store, over a hundred crates, into the server.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;
use std::{env, thread};

use hf_hub::{Cache, Repo};
use ureq::{AgentBuilder, RedirectAuthHeaders, Request};

use super::MAX_WEIGHT_BYTES;
use crate::error::{quoted, within_limit};
use crate::watch::{self, Watch};
use crate::{Error, Result};

/// A mirror may say nothing while it fetches the file itself.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
const MOST_REDIRECTS: u32 = 5;

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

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

    // A stalled socket cannot be interrupted, so the download has a thread that may be left behind.
    let wanted = Arc::new(());
    let download = Download {
        endpoint: env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned()),
        token: env::var("HF_TOKEN").ok().or_else(|| Cache::from_env().token()),
        cache,
        name: name.to_owned(),
        file,
        wanted: Arc::downgrade(&wanted),
    };
    let (sender, receiver) = mpsc::channel();
    crate::os::without_signals(|| {
        thread::Builder::new().spawn(move || sender.send(download.run()))
    })
    .map_err(|cause| failed(cause.to_string()))?;
    match watch::wait(&receiver, watch)? {
        Some(outcome) => outcome.map_err(|cause| failed(cause.to_string())),
        None => Err(failed("the hub's answer could not be read".to_owned())),
    }
}

fn is_true(value: &str) -> bool {
    ["1", "on", "yes", "true"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Whether it can be one part of a URL and of a path.
fn is_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn check_name(name: &str) -> Result<()> {
    if name.split('/').count() > 2 || !name.split('/').all(is_word) {
        return Err(Error::invalid("a hub name", "of the form owner/model", quoted(name)));
    }
    Ok(())
}

struct Download {
    endpoint: String,
    token: Option<String>,
    cache: Cache,
    name: String,
    file: &'static str,
    /// Gone once nobody waits. The next download of the file goes on where this one stopped.
    wanted: Weak<()>,
}

impl Download {
    fn run(&self) -> Outcome<PathBuf> {
        let path = format!("/{}/resolve/main/{}", self.name, self.file);
        let [commit, etag] = self.revision(path.clone())?;
        let model = Repo::model(self.name.clone()).folder_name();
        let place = |folder: &[&str], name: &str| {
            let folder = self.cache.path().join(PathBuf::from_iter(folder));
            fs::create_dir_all(&folder).map_err(Error::io("create", &folder))?;
            Ok::<_, Error>(folder.join(name))
        };
        let lock = File::create(place(&[".locks", &model], &format!("{etag}.lock"))?)?;
        lock.lock()?;
        let blob = place(&[&model, "blobs"], &etag)?;
        if !blob.exists() {
            let part = blob.with_added_extension("incomplete");
            self.complete(&path, &part)?;
            fs::rename(part, blob)?;
        }
        let link = place(&[&model, "snapshots", &commit], self.file)?;
        if !link.is_symlink() {
            symlink(Path::new("../../blobs").join(etag), &link)?;
        }
        self.cache.model(self.name.clone()).create_ref(&commit)?;
        Ok(link)
    }

    /// The file's commit and ETag. The hub names them before it sends a client on to its storage,
    /// but after it sends one on to a renamed model.
    fn revision(&self, mut path: String) -> Outcome<[String; 2]> {
        for _ in 0..MOST_REDIRECTS {
            let answer = self.request("HEAD", &path, 0).call()?;
            if let Some(moved) = answer.header("location").filter(|to| to.starts_with('/')) {
                path = moved.to_owned();
                continue;
            }
            let word = |header| {
                let word = answer.header(header)?.trim_start_matches("W/").trim_matches('"');
                is_word(word).then(|| word.to_owned())
            };
            return Ok([
                word("x-repo-commit").ok_or("the hub named no commit")?,
                word("x-linked-etag").or_else(|| word("etag")).ok_or("the hub named no ETag")?,
            ]);
        }
        Err("the hub redirects without end".into())
    }

    /// Adds what `part` lacks.
    fn complete(&self, path: &str, part: &Path) -> Outcome<()> {
        let mut part = File::options().append(true).create(true).open(part)?;
        // From its last byte, because an empty range is an error.
        let start = part.metadata()?.len().saturating_sub(1);
        let request = self.request("GET", path, MOST_REDIRECTS);
        let answer = request.set("range", &format!("bytes={start}-")).call()?;
        part.set_len(if answer.status() == 206 { start } else { 0 })?;
        let mut body = answer.into_reader();
        while io::copy(&mut body.by_ref().take(1 << 16), &mut part)? > 0 {
            within_limit("its size in bytes", part.metadata()?.len() as usize, MAX_WEIGHT_BYTES)?;
            self.wanted.upgrade().ok_or(Error::Cancelled)?;
        }
        Ok(part.sync_all()?)
    }

    fn request(&self, method: &str, path: &str, redirects: u32) -> Request {
        let agent = AgentBuilder::new()
            .try_proxy_from_env(true)
            .timeout_read(LONGEST_SILENCE)
            .redirects(redirects)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .build();
        let url = format!("{}{path}", self.endpoint.trim_end_matches('/'));
        let request = agent.request(method, &url).set("accept-encoding", "identity");
        match &self.token {
            Some(token) => request.set("authorization", &format!("Bearer {token}")),
            None => request,
        }
    }
}

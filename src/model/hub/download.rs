//! One file's way into the cache, which is laid out as `huggingface_hub` lays it out.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::client::{Client, Response, header};
use super::{Outcome, is_word, model_folder};
use crate::model::MAX_WEIGHT_BYTES;
use crate::support::error::within_limit;
use crate::{Error, Result};

pub struct Download {
    pub client: Client,
    pub cache: PathBuf,
    pub name: String,
    /// The commit to fetch from. Without one, it is the head of the branch `main`.
    pub commit: Option<String>,
    pub file: String,
}

impl Download {
    /// The commit and the path of the file, or `None` if the model has no such file.
    pub fn run(&self) -> Outcome<Option<(String, PathBuf)>> {
        let revision = self.commit.as_deref().unwrap_or("main");
        let answer = self.client.head(&self.path(revision, &self.file))?;
        if answer.status() == 404 {
            return self.record_absence().map(|()| None);
        }
        let commit = word(&answer, "x-repo-commit").ok_or("the hub named no commit")?;
        let etag = word(&answer, "x-linked-etag").or_else(|| word(&answer, "etag"));
        let etag = etag.ok_or("the hub named no ETag")?;
        // The length of a redirect is its own, and not the file's.
        let own_length = header(&answer, "content-length").filter(|_| answer.status() == 200);
        let size = header(&answer, "x-linked-size").or(own_length).map(str::parse).transpose()?;
        within_limit("its size in bytes", size.unwrap_or(0) as usize, MAX_WEIGHT_BYTES)?;

        let lock =
            self.cache.join(".locks").join(model_folder(&self.name)).join(format!("{etag}.lock"));
        let lock = File::create(with_folder(lock)?)?;
        lock.lock()?;
        let blob = self.place(&format!("blobs/{etag}"))?;
        if !blob.exists() {
            let part = blob.with_added_extension("incomplete");
            self.complete(&commit, &part, size)?;
            fs::rename(part, blob)?;
        }
        let link = self.place(&format!("snapshots/{commit}/{}", self.file))?;
        if !link.is_symlink() {
            let up = "../".repeat(1 + self.file.split('/').count());
            symlink(format!("{up}blobs/{etag}"), &link)?;
        }
        if self.commit.is_none() {
            fs::write(self.place("refs/main")?, &commit)?;
        }
        Ok(Some((commit, link)))
    }

    /// A mirror also answers 404 for a commit that it does not have, which says nothing of the file.
    fn record_absence(&self) -> Outcome<()> {
        let Some(commit) = &self.commit else { return Ok(()) };
        if self.client.head(&self.path(commit, "config.json"))?.status() == 404 {
            let folder = self.cache.join(model_folder(&self.name));
            return Err(format!(
                "the hub answered 404 for the cached commit {commit}; remove {} to get the current one",
                folder.display()
            )
            .into());
        }
        // A cache that cannot be written only means asking again.
        if let Ok(marker) = self.place(&format!(".no_exist/{commit}/{}", self.file)) {
            File::create(marker).ok();
        }
        Ok(())
    }

    /// Adds what `part` lacks, so an interrupted download goes on where it stopped.
    fn complete(&self, commit: &str, part: &Path, size: Option<u64>) -> Outcome<()> {
        let mut part = File::options().append(true).create(true).open(part)?;
        let length = part.metadata()?.len();
        // It starts at the last byte that is there, because an empty range is an error.
        let start = if size.is_some_and(|it| length > it) { 0 } else { length.saturating_sub(1) };
        let answer = self.client.get(&self.path(commit, &self.file), start)?;
        part.set_len(match answer.status().as_u16() {
            200 => 0,
            206 => start,
            status => return Err(format!("the hub answered {status}").into()),
        })?;
        let mut body = answer.into_body().into_reader();
        while io::copy(&mut body.by_ref().take(1 << 16), &mut part)? > 0 {
            within_limit("its size in bytes", part.metadata()?.len() as usize, MAX_WEIGHT_BYTES)?;
            self.client.check_wanted()?;
        }
        let received = part.metadata()?.len();
        if let Some(size) = size.filter(|&size| size != received) {
            part.set_len(0)?;
            return Err(
                format!("the hub gave its size as {size} bytes, and sent {received}").into()
            );
        }
        Ok(part.sync_all()?)
    }

    fn path(&self, revision: &str, file: &str) -> String {
        format!("/{}/resolve/{revision}/{file}", self.name)
    }

    fn place(&self, path: &str) -> Result<PathBuf> {
        with_folder(self.cache.join(model_folder(&self.name)).join(path))
    }
}

/// Creates the folder that `path` is in.
fn with_folder(path: PathBuf) -> Result<PathBuf> {
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    Ok(path)
}

/// A header's value, if it is safe as a file's name.
fn word(answer: &Response, name: &str) -> Option<String> {
    let word = header(answer, name)?.trim_start_matches("W/").trim_matches('"');
    is_word(word).then(|| word.to_owned())
}

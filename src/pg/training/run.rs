//! One attempt to make a version, as `enn.runs` shows it.
//!
//! Where commits are allowed the run's row is committed first, so a failure stays on record, and a
//! row that says `running` without its lock was interrupted.

use super::progress::Reporter;
use crate::opinion::Fingerprint;
use crate::pg::catalog::{self, Model};
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::call::Call;
use crate::pg::server::lock::{SessionLock, Space};
use crate::pg::server::procedure::{Procedure, attempt};
use crate::pg::server::{report, session};
use crate::support::error::quoted;
use crate::support::watch::Watch;

pub struct Run {
    id: i64,
    model: String,
    procedure: Procedure,
    reporter: Reporter,
    _locks: [SessionLock; 2],
}

pub struct Outcome {
    pub version: i32,
    /// The reason why the version was not deployed, if it was not.
    pub held_back: Option<String>,
}

impl Run {
    /// Checks the caller's rights, and that no other run is making a version of `model`.
    pub fn start(call: &Call, model: &str, source: &str) -> Result<Self> {
        Model::check_claim(model)?;
        let busy = || {
            let message = format!("model {} is already being trained", quoted(model));
            Error::new(Code::ERRCODE_LOCK_NOT_AVAILABLE, message)
                .with_hint("The view enn.progress shows the run, and its process.")
        };
        let key = u64::from_be_bytes(Fingerprint::of(model.as_bytes()).0);
        let model_lock = SessionLock::try_take(Space::Model, key).ok_or_else(busy)?;
        let ids = catalog::execute(
            "INSERT INTO enn.run_entry (model, source, started_by) VALUES ($1, $2, $3) RETURNING id",
            &[&model, &source, &session::user_name()],
            |row| row.get::<i64>(0),
        )?;
        let id = ids.first().copied().ok_or_else(|| Error::internal("a run was not recorded"))?;
        let reporter = Reporter::new(model);
        reporter.publish("starting", None);
        let run_lock = SessionLock::try_take(Space::Run, id as u64).ok_or_else(busy)?;
        let procedure = Procedure::of(call);
        procedure.commit_if_allowed();
        Ok(Self {
            id,
            model: model.to_owned(),
            procedure,
            reporter,
            _locks: [model_lock, run_lock],
        })
    }

    /// Does part of the work in a transaction of its own, which takes a snapshot only if the work
    /// runs a query. A failure ends the run.
    pub fn step<T>(&self, stage: &str, work: impl FnOnce(&dyn Watch) -> Result<T>) -> Result<T> {
        self.reporter.publish(stage, None);
        let result = attempt(|| work(&self.reporter));
        if let Err(error) = &result {
            let cancelled = error.code == Code::ERRCODE_QUERY_CANCELED;
            let status = if cancelled { "interrupted" } else { "failed" };
            // If this fails too, as on a full disk, the first error is the one to report.
            if attempt(|| self.close(status, None, &error.message)).is_err() {
                return result;
            }
        }
        self.procedure.commit_if_allowed();
        result
    }

    /// Runs the last step, in which `store` adds the version.
    pub fn finish(self, store: impl FnOnce(&Model) -> Result<Outcome>) -> Result<i32> {
        let (version, message) = self.step("storing", |_| {
            let outcome = store(&Model::claim(&self.model)?)?;
            let subject = format!("version {} of model {}", outcome.version, quoted(&self.model));
            let message = match &outcome.held_back {
                None => format!("{subject} is deployed"),
                Some(reason) => format!("{subject} is kept, but not deployed: {reason}"),
            };
            self.close("succeeded", Some(&outcome), &message)?;
            Ok((outcome.version, message))
        })?;
        report::notice(&message);
        Ok(version)
    }

    fn close(&self, status: &str, outcome: Option<&Outcome>, message: &str) -> Result<()> {
        catalog::change(
            "UPDATE enn.run_entry
             SET (status, version, deployed, message, finished_at) = ($2, $3, $4, $5, clock_timestamp())
             WHERE id = $1",
            &[
                &self.id,
                &status,
                &outcome.map(|outcome| outcome.version),
                &outcome.map(|outcome| outcome.held_back.is_none()),
                &report::printable(message),
            ],
        )
        .map(drop)
    }
}

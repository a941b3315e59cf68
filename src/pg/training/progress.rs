//! Progress, as notices for the client and as a small file for `enn.progress`. A row would be
//! invisible to other connections until the run had committed.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{fs, process};

use serde::{Deserialize, Serialize};

use crate::pg::error::Result;
use crate::pg::folders;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::export;
use crate::pg::server::report;
use crate::pg::server::rows::Record;
use crate::support::leftovers::Temporary;
use crate::support::watch::{Progress, Stage, Watch};

const BETWEEN_REPORTS: Duration = Duration::from_millis(500);
const BETWEEN_NOTICES: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Report {
    model: String,
    stage: String,
    done: Option<i64>,
    total: Option<i64>,
    seconds_left: Option<f64>,
}

pub struct Reporter {
    model: String,
    reported: Throttle,
    noticed: Throttle,
    file: Temporary,
}

#[derive(Default)]
struct Throttle(Cell<Option<(Stage, Instant)>>);

impl Throttle {
    /// True at the start of a stage, and then once in each interval.
    fn is_due(&self, stage: Stage, interval: Duration) -> bool {
        let due = self.0.get().is_none_or(|(last, at)| last != stage || at.elapsed() >= interval);
        if due {
            self.0.set(Some((stage, Instant::now())));
        }
        due
    }
}

impl Reporter {
    pub fn new(model: &str) -> Self {
        folders::remove_leftovers_at_exit();
        Self {
            file: Temporary::new(folders::progress_report(process::id())),
            model: model.to_owned(),
            reported: Throttle::default(),
            noticed: Throttle::default(),
        }
    }

    /// A run does not fail for want of a report.
    pub fn publish(&self, stage: &str, progress: Option<&Progress>) {
        let report = Report {
            model: self.model.clone(),
            stage: stage.to_owned(),
            done: progress.map(|progress| progress.done as i64),
            total: progress.map(|progress| progress.total as i64),
            seconds_left: progress.map(|progress| progress.time_left.as_secs_f64()),
        };
        let write = || {
            let draft = tempfile::NamedTempFile::new_in(folders::scratch().ok()?).ok()?;
            fs::write(&draft, serde_json::to_vec(&report).ok()?).ok()?;
            draft.persist(self.file.path()).ok()
        };
        write();
    }
}

impl Watch for Reporter {
    fn check(&self) -> crate::Result<()> {
        Interrupts.check()
    }

    fn notice(&self, message: &str) {
        Interrupts.notice(message);
    }

    fn warning(&self, message: &str, hint: &str) {
        report::warning(message, hint);
    }

    fn progress(&self, progress: &Progress) {
        let &Progress { stage, done, total, time_left } = progress;
        let name = match stage {
            Stage::Training => "training",
            Stage::Calibrating => "calibrating",
        };
        if self.reported.is_due(stage, BETWEEN_REPORTS) {
            self.publish(name, Some(progress));
        }
        if self.noticed.is_due(stage, BETWEEN_NOTICES) {
            report::notice(&format!(
                "{name}: {done} of {total}, about {} left",
                in_words(time_left)
            ));
        }
    }
}

fn in_words(time: Duration) -> String {
    match time.as_secs_f64().ceil() as u64 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

export!(enn_progress_of);

type Row = (String, String, Option<i64>, Option<i64>, Option<f64>);

fn enn_progress_of(pid: i32) -> Result<Record<Row>> {
    let json = fs::read(folders::progress_report(pid as u32)).unwrap_or_default();
    let report = serde_json::from_slice::<Report>(&json).ok();
    Ok(Record(report.map(|it| (it.model, it.stage, it.done, it.total, it.seconds_left))))
}

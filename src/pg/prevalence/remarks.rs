//! What the user should know about a sketch. A statement may read a million, and says each thing once.

use std::cell::Cell;
use std::thread::LocalKey;

use crate::pg::catalog;
use crate::pg::server::{report, session};
use crate::prevalence::Sketch;

thread_local! {
    /// Each holds the start of the last statement that made its remark.
    static FLAGS: Cell<Option<i64>> = const { Cell::new(None) };
    static HARDNESS: Cell<Option<i64>> = const { Cell::new(None) };
}

fn once(last: &'static LocalKey<Cell<Option<i64>>>, applies: impl FnOnce() -> bool) -> bool {
    let statement = Some(session::statement_start());
    let is_due = last.get() != statement && applies();
    if is_due {
        last.set(statement);
    }
    is_due
}

pub fn on_sketch(sketch: &Sketch) {
    on_flags(sketch);
    on_hardness(sketch);
}

fn on_flags(sketch: &Sketch) {
    if once(&FLAGS, || sketch.has_unexpected_flags()) {
        let (flagged, rows) = (sketch.ood(), sketch.ood() + sketch.rows());
        let languages = sketch
            .origins()
            .find_map(|origin| catalog::for_other_languages(origin.model()))
            .map(|model| format!(" For text that is not in English, use the model {model}."));
        report::warning(
            &format!(
                "{flagged} of a group's {rows} rows are flagged, which is far more than the model expects"
            ),
            &format!(
                "The estimate leaves out those that seem foreign, and the interval allows for their being genuine. \
                 The column n_ood shows each group's. If they are genuine, audit or calibrate the model on them.{}",
                languages.unwrap_or_default()
            ),
        );
    }
}

fn on_hardness(sketch: &Sketch) {
    if once(&HARDNESS, || sketch.is_hard()) {
        report::notice(
            "the model is in doubt about many of these rows, so the intervals are wide; \
             100 checked rows in enn_audit() would narrow them",
        );
    }
}

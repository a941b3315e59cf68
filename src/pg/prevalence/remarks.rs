//! What the user should know about a sketch. A statement may read a million, and says each thing once.

use std::cell::Cell;
use std::thread::LocalKey;

use crate::pg::catalog;
use crate::pg::server::{report, session};
use crate::prevalence::Sketch;

thread_local! {
    /// Each holds the start of the last statement that made its remark.
    static FLAGS: Cell<Option<i64>> = const { Cell::new(None) };
    static FORMAT_1: Cell<Option<i64>> = const { Cell::new(None) };
}

fn once(last: &'static LocalKey<Cell<Option<i64>>>, applies: impl FnOnce() -> bool) -> bool {
    let statement = Some(session::statement_start());
    let is_due = last.get() != statement && applies();
    if is_due {
        last.set(statement);
    }
    is_due
}

pub fn on_flags(sketch: &Sketch) {
    if once(&FLAGS, || sketch.has_unexpected_flags()) {
        let (flagged, rows) = (sketch.ood(), sketch.ood() + sketch.rows());
        let languages = sketch
            .model_names()
            .find_map(catalog::for_other_languages)
            .map(|model| format!(" For text that is not in English, use the model {model}."));
        report::warning(
            &format!(
                "{flagged} of a group's {rows} rows are flagged, which is far more than the model expects"
            ),
            &format!(
                "The estimate takes most of them to be foreign, and the interval allows for their being genuine. \
             The column n_ood shows each group's. If they are genuine, audit or calibrate the model on them.{}",
                languages.unwrap_or_default()
            ),
        );
    }
}

pub fn on_format_1(adjusted: &Sketch) {
    if once(&FORMAT_1, || adjusted.has_rows_of_format_1()) {
        report::notice(&format!(
            "a sketch of format 1 only counted its flagged rows, {} in this one, so the audit cannot \
             correct for them; make it again from the opinions to include them",
            adjusted.uncorrectable_rows()
        ));
    }
}

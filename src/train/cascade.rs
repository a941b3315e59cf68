//! The option `cascade`: puts an n-gram reader in front of an encoder that has just been trained.

use rayon::prelude::*;

use super::corpus::Row;
use super::split::{Split, unreadable};
use crate::Result;
use crate::arch::{FirstReader, Setup};
use crate::engine::Runtime;
use crate::model::options::Options;
use crate::model::{Cascade, Checkpoint, ModelFile, Signals};
use crate::support::watch::Watch;

/// Trains the reader, and sets it to pass on `share` of the validation rows. `signals` holds the
/// encoder's for the validation rows and outliers, and is left holding those of the pair.
pub(super) fn add_reader(
    split: &Split,
    share: f64,
    signals: [&mut [Option<Signals>]; 2],
    checkpoint: &mut Checkpoint,
    options: &Options,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<()> {
    runtime.run(watch, |stop| {
        let classes = split.labels.len();
        let file = FirstReader::train(&Setup {
            options,
            classes,
            hardware: runtime.cpu(),
            stop,
            rows: split,
        })?;
        let reader = FirstReader::parse(&file, classes)?;
        let read = |rows: &[Row]| -> Result<Vec<_>> {
            let signals =
                |row| stop.check().and_then(|()| Ok(reader.signals(&split.text_as_read(row)?)));
            rows.par_iter().map(signals).collect()
        };
        let by_reader = [read(&split.validation)?, read(&split.validation_outliers)?];
        let readable = |rows: &[Option<Signals>]| Vec::from_iter(rows.iter().flatten().cloned());
        let cascade = Cascade::fit(
            &readable(&by_reader[0]),
            &readable(signals[0]),
            share,
            options.false_alarm_rate,
        )
        .ok_or_else(unreadable)?;
        for (signals, by_reader) in
            signals.into_iter().flatten().zip(by_reader.into_iter().flatten())
        {
            let by_encoder = signals.take().filter(|_| cascade.passes_on(by_reader.as_ref()));
            *signals = cascade.join(by_reader, by_encoder);
        }
        checkpoint.put(ModelFile::Reader, file);
        checkpoint.manifest.cascade = Some(Box::new(cascade));
        Ok(())
    })
}

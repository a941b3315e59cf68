//! The one number by which `temperature` divides a model's logits.

use super::corpus::Row;
use crate::Result;
use crate::model::Signals;
use crate::support::watch::Stop;

/// Validation rows with no mistake among them would drive it to zero.
const RANGE: [f64; 2] = [0.2, 20.0];

/// Finds the temperature under which `rows` are likeliest. The log likelihood is concave in its
/// inverse, so the sign of the slope tells on which side the peak lies.
pub(super) fn fit(rows: &[Row], signals: &[Option<Signals>], stop: &Stop) -> Result<f64> {
    let [mut low, mut high] = RANGE;
    for _ in 0..20 {
        stop.check()?;
        let middle = (low * high).sqrt();
        let slope = |(row, signals): (&Row, &Option<Signals>)| {
            let logits = &signals.as_ref()?.logits;
            let cooled =
                Signals::of_logits(logits.iter().map(|logit| logit / middle as f32).collect());
            let mean: f64 = cooled
                .log_probabilities()
                .zip(logits)
                .map(|(log, &logit)| log.exp() * f64::from(logit))
                .sum();
            Some(f64::from(logits[usize::from(row.class)]) - mean)
        };
        let is_too_warm = rows.iter().zip(signals).filter_map(slope).sum::<f64>() > 0.0;
        *(if is_too_warm { &mut high } else { &mut low }) = middle;
    }
    Ok((low * high).sqrt())
}

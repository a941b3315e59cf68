//! Prediction-powered inference, PPI++ (Angelopoulos, Duchi and Zrnic 2023).
//!
//! The share is the mean of λ·p over the table, plus the mean of y − λ·p over the checked rows. That is
//! unbiased whatever the model, and λ is chosen for the least variance.

use crate::prevalence::model::AuditedTable;
use crate::prevalence::posterior::Posterior;
use crate::prevalence::sketch::Totals;

/// Gives the mean of a class's probability, and that of its square.
fn moments(rows: &Totals, class: usize) -> [f64; 2] {
    [rows.expected[class], rows.expected[class] - rows.variance[class]].map(|sum| sum / rows.weight)
}

fn variance([mean, square]: [f64; 2]) -> f64 {
    (square - mean * mean).max(0.0)
}

pub fn posteriors(table: &Totals, audit: &AuditedTable) -> Vec<Posterior> {
    let (rows, checked, members) =
        (table.effective_rows(), audit.checked.effective_rows(), &audit.members);
    let posterior = |class| {
        let (all, sample) = (moments(table, class), moments(&audit.checked, class));
        let truth = members.wins[class] / members.weight;
        let covariance = moments(members, class)[0] - truth * sample[0];
        let both = [0, 1].map(|i| (rows * all[i] + checked * sample[i]) / (rows + checked));
        let pooled = variance(both) * (rows + checked) / (rows + checked - 1.0);
        let lambda = (covariance / ((1.0 + checked / rows) * pooled).max(1e-12)).clamp(0.0, 1.0);
        let residual =
            truth * (1.0 - truth) - 2.0 * lambda * covariance + lambda * lambda * variance(sample);
        let normal = lambda * lambda * variance(all) / rows + residual.max(0.0) / checked;
        // A sample without a mistake does not show that there are none. It bounds them by the rule of three.
        let least = if residual * checked < 1.0 { (2.0 / (checked + 4.0)).powi(2) } else { 0.0 };
        Posterior::normal(truth + lambda * (all[0] - sample[0]), normal.max(least))
    };
    (0..table.wins.len()).map(posterior).collect()
}

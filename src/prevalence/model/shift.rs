//! A shifted group differs from the labeled rows in its shares alone, as Keith and O'Connor assume.
//!
//! Its rows then measure its shares, but only as well as the reader tells the classes apart, and as the labeled
//! rows have shown how it does. Beyond that, the estimate stays with the count, and the interval opens up.

use statrs::function::gamma::ln_gamma;

use super::fit::Fit;
use super::probabilities;
use crate::Result;
use crate::prevalence::math::{add_scaled, dot, logit, moments, normalise, sigmoid};
use crate::prevalence::sketch::Cells;
use crate::support::watch::Watch;

/// No group is shifted exactly, so its rows count for no more than this many of each class.
const MAX_ROWS_OF_A_CLASS: f64 = 200.0;

/// Rows that say nothing of their classes still leave this much, which keeps every division finite.
const MIN_INFORMATION: f64 = 1e-3;

pub struct Shift {
    /// The probability that the group is shifted.
    pub probability: f64,
    /// Its shares if it is, and the ratio of each to that of the labeled rows.
    shares: Vec<f64>,
    pub ratios: Vec<f64>,
    /// For each of the parts that were given, the probabilities of its cells.
    pub probabilities: Vec<Vec<f64>>,
    rows: f64,
    /// The number of labeled rows of each class.
    labeled: Vec<f64>,
}

impl Shift {
    /// Finds the shares by the EM algorithm. Its prior draws them toward `fallback`, the more so the fewer
    /// rows were labeled.
    pub fn new(parts: &[(&Cells, &Fit)], fallback: &[f64], watch: &dyn Watch) -> Result<Self> {
        const MAX_ROUNDS: usize = 500;
        let classes = fallback.len();
        let weight: f64 = parts.iter().map(|(cells, _)| cells.weight()).sum();
        let rows = weight * (weight / parts.iter().map(|(cells, _)| cells.squares()).sum::<f64>());
        let (mut usual, mut labeled) = (vec![0.0; classes], vec![0.0; classes]);
        let (mut prior, mut concentration, mut likelihoods) = (0.0, 0.0, Vec::new());
        for (cells, fit) in parts {
            let (part, shares) = (cells.weight() / weight, fit.shares());
            add_scaled(&mut usual, part, &shares);
            add_scaled(&mut labeled, part * fit.labeled, &shares);
            prior += part * fit.shifted;
            concentration += part * fit.concentration;
            let mut own = probabilities::of_cells(&fit.pooled(), cells, &[]);
            probabilities::tilt(&mut own, &Vec::from_iter(shares.iter().map(|it| it.recip())));
            likelihoods.push(own);
        }
        let count = classes as f64;
        let of_labeled =
            labeled.iter().map(|rows| 1.0 / (rows + 0.5)).sum::<f64>() / (count * count);
        let trusted_rows = 1.0 / (1.0 / rows + of_labeled + 1.0 / (MAX_ROWS_OF_A_CLASS * count));

        let (mut shares, mut sums) = (fallback.to_vec(), vec![[0.0; 2]; classes]);
        for _ in 0..MAX_ROUNDS {
            watch.check()?;
            sums.fill([0.0; 2]);
            for ((cells, _), own) in parts.iter().zip(&likelihoods) {
                probabilities::add_tilted(cells, own, &shares, &mut sums);
            }
            let mut largest = 0.0_f64;
            for ((share, sums), fallback) in shares.iter_mut().zip(&sums).zip(fallback) {
                let next =
                    (trusted_rows * sums[0] / weight + count * fallback) / (trusted_rows + count);
                largest = largest.max((next - *share).abs());
                *share = next.max(1e-12);
            }
            if largest < 1e-6 {
                break;
            }
        }
        likelihoods.iter_mut().for_each(|own| probabilities::tilt(own, &shares));

        // The rows are worth so many whose classes are known, and those tell the two kinds of group apart.
        let doubt = sums.iter().map(|it| it[1]).sum::<f64>() / weight;
        let information =
            (1.0 - doubt / (1.0 - dot(&shares, &shares)).max(1e-12)).max(MIN_INFORMATION);
        let measure = |(share, sums): (&f64, &[f64; 2])| {
            (share + (sums[0] / weight - share) / information).max(1e-12)
        };
        let mut counts = Vec::from_iter(shares.iter().zip(&sums).map(measure));
        normalise(&mut counts);
        counts.iter_mut().for_each(|it| *it *= trusted_rows * information);
        let evidence = ln_dirichlet_multinomial(counts.iter().map(|&it| (it, 1.0)), count)
            - ln_dirichlet_multinomial(
                counts.iter().zip(&usual).map(|(&it, usual)| (it, concentration * usual)),
                concentration,
            );
        let ratios = shares.iter().zip(&usual).map(|(own, usual)| own / usual).collect();
        // The rows cannot rule out a shift toward a class that the model was hardly seen to find.
        let fewest = labeled.iter().copied().fold(f64::MAX, f64::min);
        let evidence = evidence.max(evidence * fewest / (fewest + 2.0));
        let probability = sigmoid(logit(prior.max(1e-9)) + evidence);
        Ok(Self { probability, shares, ratios, probabilities: likelihoods, rows, labeled })
    }

    /// Gives how far the mean of `values` may be from the rows' own `mean`, if any shares are as likely as any
    /// others. `doubt` is the mean variance of a row's value.
    ///
    /// The rows are one measurement of the mean, and this is a Kalman filter's update by it. Its noise depends
    /// on the shares, so the update is repeated.
    pub fn uncertainty(&self, values: &[f64], mean: f64, doubt: f64) -> Uncertainty {
        let count = values.len() as f64;
        let (share, variance) = moments(&self.shares, values);
        let information = (1.0 - doubt / variance.max(1e-12)).max(MIN_INFORMATION);
        let (unread, measured) = (1.0 - information, share + (mean - share) / information);
        let (prior_mean, spread) = moments(&vec![1.0 / count; values.len()], values);
        let prior = (spread / count).max(1e-12);

        let (mut gain, mut of_rows, mut of_labeled) = (0.0, 0.0, 0.0);
        for _ in 0..3 {
            let shares =
                Vec::from_iter(self.shares.iter().map(|it| gain * it + (1.0 - gain) / count));
            let (centre, variance) = moments(&shares, values);
            of_rows =
                variance * (1.0 / self.rows + 1.0 / (MAX_ROWS_OF_A_CLASS * count)) / information;
            // How well a class is found is known only from its own labeled rows.
            let of_class = |((share, value), rows): ((&f64, &f64), &f64)| {
                let square = share * share + (1.0 - gain) * (count - 1.0) / count.powi(3);
                (value - centre).powi(2) * square * (unread / information + 1.0 / (rows + 1.0))
                    / (rows + 2.0)
            };
            of_labeled = shares.iter().zip(values).zip(&self.labeled).map(of_class).sum();
            gain = prior / (prior + of_rows + of_labeled);
        }
        let posterior = (prior_mean + gain * (measured - prior_mean)).clamp(0.0, 1.0);
        // A sure row keeps its class whatever the shares are, unless the labeled rows failed to check it.
        let unchecked = information * of_labeled / (of_rows + of_labeled).max(1e-300);
        Uncertainty {
            bias: unread * (posterior - share) + unchecked * (posterior - measured.clamp(0.0, 1.0)),
            variance: gain * (unread * unread * of_rows + of_labeled),
            sampling: gain * unread * unread * variance / (self.rows * information),
        }
    }
}

pub struct Uncertainty {
    pub bias: f64,
    pub variance: f64,
    /// The part of the variance that differs between samples of one group.
    pub sampling: f64,
}

/// The logarithm of the probability of a sequence of rows. Each class gives its count and its pseudo-rows, and
/// may be left out if its count is 0.
pub fn ln_dirichlet_multinomial(
    classes: impl Iterator<Item = (f64, f64)>,
    concentration: f64,
) -> f64 {
    let (rows, log) = classes.fold((0.0, 0.0), |(rows, log), (count, prior)| {
        (rows + count, log + ln_gamma(count + prior) - ln_gamma(prior))
    });
    log + ln_gamma(concentration) - ln_gamma(rows + concentration)
}

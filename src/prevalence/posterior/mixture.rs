//! A mixture of normal distributions over a share.
//!
//! What falls outside 0 to 1 belongs to the nearer end: in a small group, no rows or all of them
//! is an outcome with a probability of its own.

use std::f64::consts::{SQRT_2, TAU};

use statrs::function::erf::{erfc, erfc_inv};

/// This lower bound keeps every division by a standard deviation finite.
const MIN_DEVIATION: f64 = 1e-9;

#[derive(Clone, Copy, Debug)]
pub struct Component {
    pub weight: f64,
    pub mean: f64,
    pub deviation: f64,
}

/// A mixture has at least one component, and its weights sum to 1.
#[derive(Clone, Debug)]
pub struct Mixture(pub Vec<Component>);

impl Component {
    pub fn new(weight: f64, mean: f64, variance: f64) -> Self {
        Self { weight, mean, deviation: variance.sqrt().max(MIN_DEVIATION) }
    }

    pub fn variance(&self) -> f64 {
        self.deviation * self.deviation
    }
}

impl Mixture {
    pub fn normal(mean: f64, variance: f64) -> Self {
        Self(vec![Component::new(1.0, mean, variance)])
    }

    /// Gives `weight` of the whole to other components, whose own weights sum to 1.
    pub fn blend(&mut self, weight: f64, others: impl IntoIterator<Item = Component>) {
        self.0.iter_mut().for_each(|own| own.weight *= 1.0 - weight);
        self.0.extend(others.into_iter().map(|it| Component { weight: weight * it.weight, ..it }));
    }

    pub fn variance(&self) -> f64 {
        let mean: f64 = self.0.iter().map(|it| it.weight * it.mean).sum();
        self.0.iter().map(|it| it.weight * (it.variance() + (it.mean - mean).powi(2))).sum()
    }

    /// The distribution function of the normal components, before the mass outside 0 to 1 is moved
    /// to the ends.
    pub fn cdf(&self, share: f64) -> f64 {
        let below = |c: &Component| c.weight * erfc((c.mean - share) / (c.deviation * SQRT_2));
        self.0.iter().map(below).sum::<f64>() / 2.0
    }

    fn density(&self, share: f64) -> f64 {
        let height = |c: &Component| {
            c.weight * (-0.5 * ((share - c.mean) / c.deviation).powi(2)).exp() / c.deviation
        };
        self.0.iter().map(height).sum::<f64>() / TAU.sqrt()
    }

    /// Finds a quantile by Newton's method, which is kept between the quantiles of the components.
    pub fn quantile(&self, mass: f64) -> f64 {
        let z = -SQRT_2 * erfc_inv(2.0 * mass.clamp(f64::EPSILON, 1.0 - f64::EPSILON));
        let own = self.0.iter().map(|c| (c.weight, c.mean + z * c.deviation));
        let (mut share, mut low, mut high) = (0.0, f64::INFINITY, f64::NEG_INFINITY);
        for (weight, quantile) in own {
            (share, low, high) = (share + weight * quantile, low.min(quantile), high.max(quantile));
        }
        for _ in 0..60 {
            let excess = self.cdf(share) - mass;
            if excess.abs() < 1e-8 || high - low < 1e-12 {
                break;
            }
            *(if excess > 0.0 { &mut high } else { &mut low }) = share;
            let next = share - excess / self.density(share);
            share = if low < next && next < high { next } else { (low + high) / 2.0 };
        }
        share.clamp(0.0, 1.0)
    }
}

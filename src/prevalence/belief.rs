//! What is believed of one class's share, with its error split by where it comes from. The split
//! says what cancels in a comparison, and what an audit can correct.

use super::mixture::{Component, Mixture};
use super::site::COEFFICIENTS;
use super::{Level, Posterior};

#[derive(Clone, Debug)]
pub(super) struct Belief {
    pub class: usize,
    pub estimate: f64,
    /// The distribution of the share among the group's own genuine rows.
    pub mixture: Mixture,
    /// The number of those rows.
    pub rows: f64,
    pub errors: Errors,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Errors {
    /// The variance that comes of not knowing each row's label.
    pub rows: f64,
    /// The variance of the estimate between random samples of one group.
    pub sampling: f64,
    /// The standard deviation that comes of the group's own error.
    pub group: f64,
    /// How far the share moves with each of the site's independent errors, of variance 1.
    pub site: [f64; COEFFICIENTS],
    /// The variance that comes of flagged rows which may be genuine after all.
    pub unread: f64,
}

impl Belief {
    /// Makes a belief about `size` rows, of whose errors only `rows` and `group` are given.
    pub fn with_errors(
        class: usize,
        estimate: f64,
        mixture: Mixture,
        size: f64,
        errors: Errors,
    ) -> Self {
        let mut belief = Self { class, estimate, mixture, rows: size, errors };
        belief.attribute_the_rest_to_the_site();
        belief
    }

    /// Takes all that the rows and the group leave of the mixture's variance for the site's one error.
    pub fn attribute_the_rest_to_the_site(&mut self) {
        let Errors { rows, group, .. } = self.errors;
        let rest = self.mixture.mean_square_around(self.estimate) - rows - group * group;
        self.errors.site = [0.0; COEFFICIENTS];
        self.errors.site[0] = rest.max(0.0).sqrt();
        self.errors.sampling = rows + self.binomial_variance();
    }

    /// Takes a posterior that is already about the rate, and allows for no error of the model.
    pub fn at_face_value(class: usize, posterior: &Posterior, rows: f64) -> Option<Self> {
        let (estimate, (lower, upper)) =
            (posterior.estimate()?, posterior.interval(Level::DEFAULT));
        let sampling = ((upper - lower) / (2.0 * Level::DEFAULT.deviations())).powi(2);
        let errors = Errors { sampling, ..Errors::default() };
        Some(Self { class, estimate, mixture: Mixture::normal(estimate, sampling), rows, errors })
    }

    /// The variance of a share of this many rows, with two successes and two failures added.
    fn binomial_variance(&self) -> f64 {
        super::counting::proportion_variance(self.estimate * self.rows, self.rows)
    }

    /// Joins the beliefs about two parts of one group, whose models are taken to err together.
    pub fn joined(self, other: Self) -> Self {
        let rows = self.rows + other.rows;
        let (own, more) = (self.rows / rows, other.rows / rows);
        let estimate = own * self.estimate + more * other.estimate;
        let mut components = Vec::new();
        for (part, weight) in [(&self, own), (&other, more)] {
            // A part's rows are fewer than the group's, so their noise is overstated.
            let surplus = (1.0 - weight) * part.errors.rows;
            components.extend(part.mixture.0.iter().map(|it| {
                let (mean, variance) =
                    (it.mean - part.estimate + estimate, it.variance() - surplus);
                Component::new(weight * it.weight, mean, variance.max(weight * it.variance()))
            }));
        }
        let (a, b) = (self.errors, other.errors);
        let errors = Errors {
            rows: own * own * a.rows + more * more * b.rows,
            sampling: own * own * a.sampling + more * more * b.sampling,
            group: own * a.group + more * b.group,
            site: std::array::from_fn(|i| own * a.site[i] + more * b.site[i]),
            unread: own * a.unread + more * b.unread,
        };
        Self { class: self.class, estimate, mixture: Mixture(components), rows, errors }
    }

    /// Gives the belief about the other of two classes.
    pub fn mirrored(&self) -> Self {
        let (class, estimate) = (1 - self.class, 1.0 - self.estimate);
        Self { class, estimate, mixture: self.mixture.mirrored(), ..*self }
    }

    /// The posterior of the share among the group's own rows.
    pub fn share(self) -> Posterior {
        Posterior::mixed(self.estimate, self.mixture)
    }

    /// The posterior of the rate behind them, of which they are a random sample. As in Agresti and
    /// Coull's interval, it leans toward a half where the rows are few.
    pub fn rate(self) -> Posterior {
        let (binomial, own) = (self.binomial_variance(), self.rows / (self.rows + 4.0));
        let widened = |it: &Component| {
            let mean = own * it.mean + (1.0 - own) / 2.0;
            Component::new(it.weight, mean, it.variance() + binomial)
        };
        Posterior::mixed(self.estimate, Mixture(self.mixture.0.iter().map(widened).collect()))
    }
}

//! A normal belief about the coefficients.
//!
//! Each class has two coefficients of its own, and shares three. The precision ties a class only to the shared
//! ones, so a belief takes time and space in proportion to the classes. For two classes that is exact.

use nalgebra::{Cholesky, Matrix2x3, Matrix3, Matrix5, U2, U3, Vector3, Vector5};
use serde::{Deserialize, Serialize};

use crate::opinion::one_per_class;
use crate::prevalence::math::check_range;
use crate::{Error, Result};

/// It has a value for each of aₖ, cₖ, b, e and d, in that order.
pub type Local = Vector5<f64>;

/// What each of a class's coefficients multiplies.
pub fn features(log_odds: f64, is_flagged: bool, context: f64) -> Local {
    let flag = f64::from(is_flagged);
    Local::new(1.0, flag, log_odds, flag * log_odds, context)
}

/// It has a mean and a block for each class. The precision is the sum of the blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Gaussian {
    pub means: Vec<Local>,
    pub blocks: Vec<Matrix5<f64>>,
}

/// A block Cholesky factorisation of the precision.
pub struct Factors {
    /// For each class, the factor of its own coefficients, and their regression on the shared ones.
    own: Vec<(Cholesky<f64, U2>, Matrix2x3<f64>)>,
    shared: Cholesky<f64, U3>,
}

impl Gaussian {
    /// Makes independent coefficients. The deviations of a and c are those of a difference of two classes.
    pub fn independent(classes: usize, mean: Local, deviations: Local) -> Self {
        let part = 1.0 / classes as f64;
        let precisions =
            Local::new(2.0, 2.0, part, part, part).zip_map(&deviations, |it, sd| it / (sd * sd));
        Self {
            means: vec![mean; classes],
            blocks: vec![Matrix5::from_diagonal(&precisions); classes],
        }
    }

    /// Adds to each class's a.
    pub fn shifted(mut self, offsets: &[f64]) -> Self {
        self.means.iter_mut().zip(offsets).for_each(|(mean, offset)| mean[0] += offset);
        self
    }

    /// Adds an independent error to each class's a. The variance is that of a difference of two classes.
    pub fn widened(mut self, variance: impl Fn(usize) -> f64) -> Self {
        for (class, block) in self.blocks.iter_mut().enumerate() {
            let (column, half) = (block.column(0).into_owned(), variance(class) / 2.0);
            block.ger(-half / (1.0 + half * column[0]), &column, &column, 1.0);
        }
        self
    }

    pub fn factors(&self) -> Result<Factors> {
        let singular = || Error::malformed("calibration", "its precision is not positive definite");
        let (mut own, mut shared) = (Vec::with_capacity(self.blocks.len()), Matrix3::zeros());
        for block in &self.blocks {
            let factor = block.fixed_view::<2, 2>(0, 0).cholesky().ok_or_else(singular)?;
            let cross = block.fixed_view::<2, 3>(0, 2);
            let regression = factor.solve(&cross);
            shared += block.fixed_view::<3, 3>(2, 2) - cross.transpose() * regression;
            own.push((factor, regression));
        }
        Ok(Factors { own, shared: shared.cholesky().ok_or_else(singular)? })
    }

    /// Gives the belief as it is stored. The diagonal first gains more than the rounding can take from it.
    pub fn rounded(mut self) -> Self {
        self.blocks
            .iter_mut()
            .for_each(|block| block.set_diagonal(&(block.diagonal() * 1.000_002)));
        Stored::from(self).into()
    }

    pub fn validate(&self, classes: usize) -> Result<()> {
        validate_means(self.means.iter().map(Local::as_slice), classes)?;
        for block in &self.blocks {
            block.iter().try_for_each(|&it| check_range("a precision", it, -1e12..=1e12))?;
            block
                .diagonal()
                .iter()
                .try_for_each(|&it| check_range("a precision", it, 1e-9..=1e12))?;
        }
        self.factors().map(drop)
    }
}

pub fn validate_means<'a>(
    means: impl ExactSizeIterator<Item = &'a [f64]>,
    classes: usize,
) -> Result<()> {
    check_range("a number of classes", means.len() as f64, classes as f64..=classes as f64)?;
    means.flatten().try_for_each(|&mean| check_range("a coefficient", mean, -1e4..=1e4))
}

/// A gradient has an entry for each class. Those for the shared coefficients count by their sum.
impl Factors {
    fn shared_part(&self, gradient: &[Local]) -> Vector3<f64> {
        let each = self.own.iter().zip(gradient);
        each.map(|((_, regression), it)| it.fixed_rows::<3>(2) - regression.tr_mul(&it.xy())).sum()
    }

    /// Multiplies a gradient by the covariance.
    pub fn solve(&self, gradient: &[Local]) -> Vec<Local> {
        let shared = self.shared.solve(&self.shared_part(gradient));
        let each = self.own.iter().zip(gradient).map(|((factor, regression), it)| {
            let own = factor.solve(&it.xy()) - regression * shared;
            Local::new(own[0], own[1], shared[0], shared[1], shared[2])
        });
        each.collect()
    }

    /// Gives how a quantity with this gradient moves with each of the independent errors, of variance 1.
    pub fn loadings(&self, gradient: &[Local]) -> Vec<f64> {
        let shared = self.shared_part(gradient);
        let mut all =
            self.shared.l_dirty().solve_lower_triangular_unchecked(&shared).as_slice().to_vec();
        for ((factor, _), it) in self.own.iter().zip(gradient) {
            all.extend(factor.l_dirty().solve_lower_triangular_unchecked(&it.xy()).iter());
        }
        all
    }

    /// Gives the covariance of each class's five coefficients.
    pub fn covariances(&self) -> Vec<Matrix5<f64>> {
        let shared = self.shared.inverse();
        let each = self.own.iter().map(|(factor, regression)| {
            let (cross, mut all) = (-regression * shared, Matrix5::zeros());
            let own = factor.inverse() - cross * regression.transpose();
            all.fixed_view_mut::<2, 2>(0, 0).copy_from(&own);
            all.fixed_view_mut::<2, 3>(0, 2).copy_from(&cross);
            all.fixed_view_mut::<3, 2>(2, 0).copy_from(&cross.transpose());
            all.fixed_view_mut::<3, 3>(2, 2).copy_from(&shared);
            all
        });
        each.collect()
    }
}

/// For each class, its means and the lower triangle of its block, row by row.
#[derive(Serialize, Deserialize)]
struct Stored(#[serde(deserialize_with = "one_per_class")] Vec<([f32; 5], [f32; 15])>);

fn place_in_triangle(i: usize, j: usize) -> usize {
    i.max(j) * (i.max(j) + 1) / 2 + i.min(j)
}

impl From<Gaussian> for Stored {
    fn from(gaussian: Gaussian) -> Self {
        let class = |(mean, block): (&Local, &Matrix5<f64>)| {
            let mut triangle = [0.0; 15];
            for (i, j) in (0..5).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                triangle[place_in_triangle(i, j)] = block[(i, j)] as f32;
            }
            (std::array::from_fn(|i| mean[i] as f32), triangle)
        };
        Self(gaussian.means.iter().zip(&gaussian.blocks).map(class).collect())
    }
}

impl From<Stored> for Gaussian {
    fn from(stored: Stored) -> Self {
        let class = |(mean, triangle): ([f32; 5], [f32; 15])| {
            let block = Matrix5::from_fn(|i, j| f64::from(triangle[place_in_triangle(i, j)]));
            (Local::from(mean.map(f64::from)), block)
        };
        let (means, blocks) = stored.0.into_iter().map(class).unzip();
        Self { means, blocks }
    }
}

//! Where the training rows lie: a Gaussian per class, all with one covariance.

use candle_core::{DType, Device, Tensor};
use nalgebra::DMatrix;

use super::{Affine, ModelFile, Tensors};
use crate::Result;

/// The density is stored as a whitening map, after which the Mahalanobis distance is the Euclidean
/// one.
pub struct Density {
    pub whiten: Affine,
    /// The whitened mean of each class that has rows.
    pub centres: Tensor,
}

/// The share of the mean variance added in every direction, however many rows there are.
const MIN_RIDGE: f64 = 0.01;

impl Density {
    /// Fits the density to the `States::summary` of each row, given class by class.
    pub fn fit(classes: &[Vec<Vec<f32>>]) -> Result<Self> {
        let (mut means, mut residuals) = (Vec::new(), Vec::new());
        for rows in classes.iter().filter(|rows| !rows.is_empty()) {
            let rows = Tensor::new(rows.clone(), &Device::Cpu)?.to_dtype(DType::F64)?;
            let mean = rows.mean_keepdim(0)?;
            residuals.push(rows.broadcast_sub(&mean)?);
            means.push(mean);
        }
        let (means, residuals) = (Tensor::cat(&means, 0)?, Tensor::cat(&residuals, 0)?);
        let weight = whitening(&residuals)?;
        let centres = means.matmul(&weight.t()?)?;
        let origin = centres.mean(0)?;
        let single = |tensor: Tensor| tensor.to_dtype(DType::F32);
        Ok(Self {
            centres: single(centres.broadcast_sub(&origin)?)?,
            whiten: Affine { weight: single(weight)?, bias: single(origin.neg()?)? },
        })
    }

    /// Gives the distance of one summary, as `Signals::distance` has it.
    pub(crate) fn log_distance(&self, summary: &[f32]) -> Result<f64> {
        let point = self.whiten.linear(&Tensor::new(summary, &Device::Cpu)?.unsqueeze(0)?)?;
        let nearest: f32 =
            self.centres.broadcast_sub(&point)?.sqr()?.sum(1)?.min(0)?.to_scalar()?;
        Ok(log_distance(nearest))
    }

    pub fn parse(bytes: &[u8], hidden: usize) -> Result<Self> {
        let tensors = Tensors::parse(ModelFile::Density.file_name(), bytes, &Device::Cpu)?;
        let classes = tensors.any("centres")?.dim(0)?;
        Ok(Self {
            whiten: tensors.affine("whiten", &[hidden, hidden])?,
            centres: tensors.get("centres", &[classes.max(1), hidden])?,
        })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut tensors = Tensors::default();
        tensors.put_affine("whiten", &self.whiten);
        tensors.put("centres", &self.centres);
        tensors.to_bytes()
    }
}

/// Gives the map after which these rows of mean 0 would have variance 1 in every direction.
pub(super) fn whitening(residuals: &Tensor) -> Result<Tensor> {
    let (rows, width) = residuals.dims2()?;
    let products = (residuals.t()?.matmul(residuals)? / rows as f64)?.flatten_all()?;
    let covariance = DMatrix::from_vec(width, width, products.to_vec1::<f64>()?);

    // Few rows leave most directions unseen, so lean on the sphere in proportion.
    let variance = covariance.trace() / width as f64;
    let ridge = (MIN_RIDGE + 0.25 * width as f64 / rows as f64) * variance.max(1e-8);
    let identity = DMatrix::identity(width, width);
    let factor = (covariance + ridge * &identity).cholesky();
    let inverse = factor.and_then(|factor| factor.l_dirty().solve_lower_triangular(&identity));
    let inverse =
        inverse.ok_or_else(|| crate::Error::malformed("model", "its states are not finite"))?;
    Ok(Tensor::from_slice(inverse.transpose().as_slice(), (width, width), &Device::Cpu)?)
}

/// Gives the log of a distance from its square. It is finite for a training row too.
pub(crate) fn log_distance(square: f32) -> f64 {
    f64::from(square.max(1e-6)).ln() / 2.0
}

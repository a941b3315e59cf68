//! How far a text's topic is from the nearest prototype of the training rows.
//!
//! Tuning makes an encoder forget whatever does not tell its labels apart, and that includes what makes
//! a new kind of text new. Its lower layers keep most of it. So a linear map recovers, from the tuned
//! encoder's summary, the vector that the frozen encoder would have given, with no second pass.

use candle_core::{D, DType, Device, Tensor};

use super::density::{log_distance, whitening};
use super::prototypes::prototypes;
use super::vacuity::Spread;
use super::{Affine, AffineView, Density, ModelFile, Tensors};
use crate::Result;
use crate::kernels::rows;
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::support::watch::Stop;

/// The density's distance counts instead where it is larger by this many standard deviations. It sees a
/// strange form on a familiar topic, such as a whole review among sentences.
const LEAD_OF_THE_DENSITY: f64 = 1.0;

pub(crate) struct Neighbours {
    /// From a summary to a topic.
    map: Affine,
    /// The prototypes of the topics, each of length 1. A model of format 2 has single rows here.
    topics: Tensor,
    /// The slope and the intercept that put the log distance on the scale of the density's.
    line: Tensor,
}

/// A training row, as the two encoders see it.
pub(crate) struct Neighbour<'a> {
    pub tuned_summary: &'a [f32],
    pub frozen_mean: Vec<f32>,
}

impl Neighbours {
    /// The prototypes are made from no more rows than this, since that takes quadratic time.
    pub const MAX_ROWS: usize = 5000;

    /// In a text's strangeness, a distance that includes this one counts twice as much as the evidence.
    pub const WEIGHT: f64 = 2.0;

    /// Fits the map by ridge regression, and the line to the summaries of `held_out` rows, which must
    /// not be empty. It gives `None` if the training rows are too few for one prototype.
    pub fn fit(
        training: &[Neighbour],
        held_out: &[Vec<f32>],
        density: &Density,
        stop: &Stop,
    ) -> Result<Option<Self>> {
        if training.is_empty() {
            return Ok(None);
        }
        let summaries = matrix(training.iter().map(|row| row.tuned_summary))?;
        let targets = unit(&matrix(training.iter().map(|row| &row.frozen_mean[..]))?)?;
        let centre = summaries.mean_keepdim(0)?;
        let centred = summaries.broadcast_sub(&centre)?;
        let whiten = whitening(&centred)?;
        let covariance = (targets.t()?.matmul(&centred)? / training.len() as f64)?;
        let weight = covariance.matmul(&whiten.t()?.matmul(&whiten)?)?;
        let bias = (targets.mean_keepdim(0)? - centre.matmul(&weight.t()?)?)?.squeeze(0)?;
        let map = Affine { weight, bias };

        let topics = unit(&map.linear(&summaries)?)?.to_dtype(DType::F32)?.to_vec2()?;
        let prototypes = prototypes(topics, stop)?;
        if prototypes.is_empty() {
            return Ok(None);
        }
        let topics = unit(&matrix(prototypes.iter().map(Vec::as_slice))?)?;
        let queries = unit(&map.linear(&matrix(held_out.iter().map(Vec::as_slice))?)?)?;
        let cosines: Vec<f64> = queries.matmul(&topics.t()?)?.max(D::Minus1)?.to_vec1()?;
        let own = Spread::of(cosines.iter().map(|&cosine| log_chord(cosine as f32)));
        let by_density = held_out.iter().map(|summary| density.log_distance(summary));
        let other = Spread::of(by_density.collect::<Result<Vec<_>>>()?.into_iter());
        let slope = other.deviation / own.deviation;
        let intercept = other.mean + LEAD_OF_THE_DENSITY * other.deviation - slope * own.mean;

        let single = |tensor: Tensor| tensor.to_dtype(DType::F32);
        Ok(Some(Self {
            map: Affine { weight: single(map.weight)?, bias: single(map.bias)? },
            topics: single(topics)?,
            line: single(Tensor::new(&[slope, intercept], &Device::Cpu)?)?,
        }))
    }

    pub fn parse(bytes: &[u8], hidden: usize) -> Result<Self> {
        let tensors = Tensors::parse(ModelFile::Neighbours.file_name(), bytes, &Device::Cpu)?;
        let rows = tensors.any("topics")?.dim(0)?;
        Ok(Self {
            map: tensors.affine("map", &[hidden, hidden])?,
            topics: tensors.get("topics", &[rows.clamp(1, Self::MAX_ROWS), hidden])?,
            line: tensors.get("line", &[2])?,
        })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut tensors = Tensors::default();
        tensors.put_affine("map", &self.map);
        tensors.put("topics", &self.topics.to_dtype(DType::F16)?);
        tensors.put("line", &self.line);
        tensors.to_bytes()
    }
}

/// [`Neighbours`] as the engine holds them.
#[derive(Clone, Copy)]
pub(crate) struct NeighboursView<'a> {
    map: AffineView<'a>,
    topics: &'a [f32],
    line: &'a [f32],
}

impl<'a> NeighboursView<'a> {
    pub fn write(neighbours: &Neighbours, writer: &mut SectionWriter) -> Result<()> {
        AffineView::write(&neighbours.map, writer)?;
        writer.push_tensor(&neighbours.topics)?;
        writer.push_tensor(&neighbours.line)
    }

    pub fn read(reader: &mut SectionReader<'a>) -> Self {
        Self { map: AffineView::read(reader), topics: reader.take(), line: reader.take() }
    }

    /// Gives the distance of one summary, on the scale of the density's.
    #[inline(always)]
    pub fn log_distance(&self, summary: &[f32]) -> f64 {
        let topic = self.map.apply(summary);
        let mut nearest = f32::NEG_INFINITY;
        for row in self.topics.chunks_exact(topic.len()) {
            nearest = nearest.max(rows::dot(&topic, row));
        }
        let cosine = nearest / rows::dot(&topic, &topic).sqrt();
        f64::from(self.line[0]) * log_chord(cosine) + f64::from(self.line[1])
    }
}

/// Gives the log of the distance between two vectors of length 1.
fn log_chord(cosine: f32) -> f64 {
    log_distance(2.0 - 2.0 * cosine)
}

fn matrix<'a>(rows: impl Iterator<Item = &'a [f32]>) -> Result<Tensor> {
    Ok(Tensor::new(Vec::from_iter(rows), &Device::Cpu)?.to_dtype(DType::F64)?)
}

fn unit(rows: &Tensor) -> Result<Tensor> {
    Ok(rows.broadcast_div(&rows.sqr()?.sum_keepdim(1)?.sqrt()?.maximum(1e-12)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Topics are points of a circle, which tuning has stretched, turned and moved.
    fn tuned(degrees: f32) -> Vec<f32> {
        let (y, x) = degrees.to_radians().sin_cos();
        vec![1.5 * y + 4.0, -x - 2.0]
    }

    #[test]
    fn the_distance_grows_with_the_log_of_the_chord_between_frozen_vectors() {
        // Each of four topics has a hundred rows, within a tenth of a degree.
        let angles =
            Vec::from_iter((0..400u16).map(|i| f32::from(i % 4 * 90) + f32::from(i) / 4000.0));
        let summaries = Vec::from_iter(angles.iter().copied().map(tuned));
        let training = Vec::from_iter(angles.iter().zip(&summaries).map(|(angle, summary)| {
            let (y, x) = angle.to_radians().sin_cos();
            Neighbour { tuned_summary: summary, frozen_mean: vec![7.0 * x, 7.0 * y] }
        }));
        let density = Density::fit(std::slice::from_ref(&summaries)).unwrap();
        let held_out = [tuned(10.0), tuned(110.0), tuned(220.0)];
        let fitted = Neighbours::fit(&training, &held_out, &density, &Stop::default()).unwrap();
        let file = fitted.unwrap().to_bytes().unwrap();
        let Neighbours { map, topics, line } = Neighbours::parse(&file, 2).unwrap();
        let [weight, bias, topics, line] = [map.weight, map.bias, topics, line]
            .map(|tensor| tensor.flatten_all().unwrap().to_vec1::<f32>().unwrap());
        let map = AffineView { weight: &weight, bias: &bias };

        let unscaled = NeighboursView { map, topics: &topics, line: &[1.0, 0.0] };
        for (degrees, to_nearest) in [(10f32, 10f64), (135.0, 45.0), (340.0, 20.0)] {
            let chord = 2.0 * (to_nearest.to_radians() / 2.0).sin();
            let found = unscaled.log_distance(&tuned(degrees));
            assert!((found - chord.ln()).abs() < 0.02, "{degrees}: {found}");
        }

        let scaled = NeighboursView { line: &line, ..unscaled };
        let own = Spread::of(held_out.iter().map(|it| scaled.log_distance(it)));
        let other = Spread::of(held_out.iter().map(|it| density.log_distance(it).unwrap()));
        assert!((own.deviation / other.deviation - 1.0).abs() < 0.05);
        assert!((other.standardise(own.mean) - LEAD_OF_THE_DENSITY).abs() < 0.05);
    }
}

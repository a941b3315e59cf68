//! The head and the density, applied to one text at a time so that its batch cannot matter.

use super::cpu::{Kernel, rows};
use super::sections::{Reader, Writer};
use crate::Result;
use crate::model::{Affine, Density, Head, Pooling, Signals, States};

/// The weight and bias of a linear map or a layer norm.
#[derive(Clone, Copy)]
pub struct AffineView<'a> {
    pub weight: &'a [f32],
    pub bias: &'a [f32],
}

impl<'a> AffineView<'a> {
    pub fn write(affine: &Affine, writer: &mut Writer) -> Result<()> {
        writer.push_tensor(&affine.weight)?;
        writer.push_tensor(&affine.bias)
    }

    pub fn read(reader: &mut Reader<'a>) -> Self {
        Self { weight: reader.take(), bias: reader.take() }
    }

    #[inline(always)]
    fn apply(&self, x: &[f32]) -> Vec<f32> {
        let mut y = self.bias.to_vec();
        for (y, row) in y.iter_mut().zip(self.weight.chunks_exact(x.len())) {
            *y += rows::dot(row, x);
        }
        y
    }
}

type Squash = fn(f32) -> f32;

pub struct Readout<'a> {
    output: AffineView<'a>,
    dense: Option<(AffineView<'a>, Squash)>,
    density: Option<(AffineView<'a>, &'a [f32])>,
}

impl<'a> Readout<'a> {
    pub fn write(head: &Head, density: Option<&Density>, writer: &mut Writer) -> Result<()> {
        AffineView::write(head.output(), writer)?;
        if let Some(dense) = head.dense() {
            AffineView::write(dense, writer)?;
        }
        writer.push(&[u8::from(density.is_some())]);
        if let Some(density) = density {
            AffineView::write(&density.whiten, writer)?;
            writer.push_tensor(&density.centres)?;
        }
        Ok(())
    }

    pub fn read(pooling: Pooling, reader: &mut Reader<'a>) -> Self {
        let output = AffineView::read(reader);
        let squash: Option<Squash> = match pooling {
            Pooling::Mean => None,
            Pooling::Pooled => Some(f32::tanh),
            Pooling::PooledRelu => Some(|x| x.max(0.0)),
        };
        let dense = squash.map(|squash| (AffineView::read(reader), squash));
        let density =
            (reader.take::<u8>() == [1]).then(|| (AffineView::read(reader), reader.take()));
        Self { output, dense, density }
    }

    pub fn signals(&self, states: &States) -> Signals {
        Kernel::best().vectorised(
            #[inline(always)]
            || Signals {
                logits: self.output.apply(&self.features(states)),
                distance: self.distance(states),
            },
        )
    }

    #[inline(always)]
    fn features(&self, states: &States) -> Vec<f32> {
        if let Some((dense, squash)) = self.dense {
            return dense.apply(&states.first).into_iter().map(squash).collect();
        }
        let mut mean = states.mean.clone();
        rows::standardise(&mut mean, Head::EPSILON);
        mean
    }

    #[inline(always)]
    fn distance(&self, states: &States) -> f64 {
        let Some((whiten, centres)) = self.density else { return 0.0 };
        let point = whiten.apply(&states.summary);
        let mut nearest = f32::INFINITY;
        for centre in centres.chunks_exact(point.len()) {
            nearest = nearest.min(rows::sum_pairs(&point, centre, |a, b| (a - b) * (a - b)));
        }
        f64::from(nearest.max(1e-6)).ln() / 2.0
    }
}

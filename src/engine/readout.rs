//! The head and the density, applied to one text at a time so that its batch cannot matter.

use crate::Result;
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::kernels::{Kernel, rows};
use crate::model::{
    AffineView, Density, Dropout, Head, Neighbours, NeighboursView, Pooling, Signals, States,
    log_distance,
};

/// The result of one pass of a text through the network.
pub struct EncodedText {
    pub states: States,
    /// The dropout to apply before the output layer, for a model that scores with it on.
    pub dropout: Option<Dropout>,
}

type Nonlinearity = fn(f32) -> f32;

pub struct Readout<'a> {
    pooling: Pooling,
    output: AffineView<'a>,
    dense: Option<(AffineView<'a>, Nonlinearity)>,
    density: Option<(AffineView<'a>, &'a [f32])>,
    neighbours: Option<NeighboursView<'a>>,
}

impl<'a> Readout<'a> {
    pub fn write(
        head: &Head,
        density: Option<&(Density, Option<Neighbours>)>,
        writer: &mut SectionWriter,
    ) -> Result<()> {
        AffineView::write(head.output(), writer)?;
        if let Some(dense) = head.dense() {
            AffineView::write(dense, writer)?;
        }
        let parts = density.map_or(0, |(_, neighbours)| 1 + u8::from(neighbours.is_some()));
        writer.push(&[parts]);
        if let Some((density, neighbours)) = density {
            AffineView::write(&density.whiten, writer)?;
            writer.push_tensor(&density.centres)?;
            neighbours.iter().try_for_each(|it| NeighboursView::write(it, writer))?;
        }
        Ok(())
    }

    pub fn read(pooling: Pooling, reader: &mut SectionReader<'a>) -> Self {
        let output = AffineView::read(reader);
        let nonlinearity: Option<Nonlinearity> = match pooling {
            Pooling::Mean | Pooling::State => None,
            Pooling::Pooled => Some(f32::tanh),
            Pooling::PooledRelu => Some(|x| x.max(0.0)),
        };
        let dense = nonlinearity.map(|nonlinearity| (AffineView::read(reader), nonlinearity));
        let parts = reader.take::<u8>()[0];
        let density = (parts > 0).then(|| (AffineView::read(reader), reader.take()));
        let neighbours = (parts > 1).then(|| NeighboursView::read(reader));
        Self { pooling, output, dense, density, neighbours }
    }

    /// Applies the head and the density to a text's passes. A blank text has no pass, and gives
    /// `None`. Several passes (Monte Carlo dropout) give the logits of their mean probabilities.
    pub fn signals(&self, passes: &[EncodedText]) -> Option<Signals> {
        let (first, others) = passes.split_first()?;
        if others.is_empty() {
            return Some(self.signals_of(first));
        }
        let mut sums = vec![f64::MIN_POSITIVE; self.output.bias.len()];
        for pass in passes {
            sums.iter_mut()
                .zip(self.signals_of(pass).log_probabilities())
                .for_each(|(sum, log)| *sum += log.exp());
        }
        Some(Signals::of_logits(sums.iter().map(|sum| sum.ln() as f32).collect()))
    }

    fn signals_of(&self, EncodedText { states, dropout }: &EncodedText) -> Signals {
        Kernel::best().vectorised(
            #[inline(always)]
            || {
                let mut features = self.features(states);
                if let Some(dropout) = dropout {
                    dropout.apply(&mut features, 0);
                }
                Signals { logits: self.output.apply(&features), distance: self.distance(states) }
            },
        )
    }

    #[inline(always)]
    fn features(&self, states: &States) -> Vec<f32> {
        if let Some((dense, nonlinearity)) = self.dense {
            return dense.apply(&states.first).into_iter().map(nonlinearity).collect();
        }
        if self.pooling == Pooling::State {
            return states.first.clone();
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
        match self.neighbours {
            Some(neighbours) => log_distance(nearest).max(neighbours.log_distance(&states.summary)),
            None => log_distance(nearest),
        }
    }
}

//! Adam, with gradients clipped to norm 1. An update is one pass over each tensor.

use std::sync::Mutex;

use candle_core::{CpuStorage, InplaceOp2, Layout, Tensor};
use rayon::prelude::*;

use crate::arch::Parameter;
use crate::kernels::slices::{contiguous, with_slice};
use crate::kernels::{Kernel, gpu, rows};
use crate::support::sync::lock;
use crate::{Error, Result};

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;
const EPSILON: f32 = 1e-8;
const PIECE: usize = 1 << 15;

/// The running means of a tensor's gradient, and of its square.
enum Moments {
    Cpu(Mutex<[Vec<f32>; 2]>),
    Device([Tensor; 2]),
}

pub(super) struct Adam {
    moments: Vec<Moments>,
    updates: i32,
}

#[derive(Clone, Copy)]
struct Factors {
    clip: f32,
    /// The learning rate, divided by the first moment's bias correction.
    rate: f32,
    /// The reciprocal of the second moment's bias correction.
    unbias: f32,
}

impl Adam {
    pub fn new(parameters: &[Parameter]) -> Result<Self> {
        let moments = |Parameter { var, .. }: &Parameter| {
            Ok(if var.device().is_cpu() {
                Moments::Cpu(Mutex::new([(); 2].map(|()| vec![0.0; var.elem_count()])))
            } else {
                Moments::Device([var.zeros_like()?, var.zeros_like()?])
            })
        };
        Ok(Self { moments: parameters.iter().map(moments).collect::<Result<_>>()?, updates: 0 })
    }

    pub fn update(
        &mut self,
        parameters: &[Parameter],
        gradients: &[Tensor],
        rate: f64,
    ) -> Result<()> {
        let (on_cpu, on_gpu): (Vec<_>, Vec<_>) =
            gradients.iter().cloned().partition(|gradient| gradient.device().is_cpu());
        let squares = on_cpu.iter().map(sum_of_squares).sum::<Result<f32>>()?;
        let norm = (squares + gpu::sum_of_squares(&on_gpu)?).sqrt();
        if !norm.is_finite() {
            return Err(Error::unsuitable(
                format!("training diverged: the gradient's norm is {norm}"),
                "Lower the option learning_rate.",
            ));
        }
        self.updates += 1;
        for ((parameter, gradient), moments) in
            parameters.iter().zip(gradients).zip(&mut self.moments)
        {
            let factors = Factors {
                clip: 1.0 / norm.max(1.0),
                rate: (rate * parameter.lr_multiplier) as f32 / (1.0 - BETA_1.powi(self.updates)),
                unbias: 1.0 / (1.0 - BETA_2.powi(self.updates)),
            };
            let var = &parameter.var;
            match moments {
                Moments::Cpu(moments) => {
                    var.inplace_op2(&gradient.contiguous()?, &Update { moments, factors })?;
                }
                Moments::Device(moments) => {
                    let Factors { clip, rate, unbias } = factors;
                    gpu::adam(
                        var,
                        moments,
                        gradient,
                        [clip, rate, unbias, BETA_1, BETA_2, EPSILON],
                    )?;
                }
            }
        }
        Ok(())
    }
}

impl Factors {
    #[inline(always)]
    fn apply(self, weights: &mut [f32], gradient: &[f32], mean: &mut [f32], square: &mut [f32]) {
        for (((weight, gradient), mean), square) in
            weights.iter_mut().zip(gradient).zip(mean).zip(square)
        {
            // The moments of a word that is no longer seen would decay into slow subnormals.
            let gradient = gradient * self.clip + 1e-17;
            *mean = BETA_1 * *mean + (1.0 - BETA_1) * gradient;
            *square = BETA_2 * *square + (1.0 - BETA_2) * gradient * gradient;
            *weight -= self.rate * *mean / ((*square * self.unbias).sqrt() + EPSILON);
        }
    }
}

fn sum_of_squares(gradient: &Tensor) -> Result<f32> {
    let pieces: Vec<f32> =
        with_slice(gradient, |values| values.par_chunks(PIECE).map(|x| rows::dot(x, x)).collect())?;
    Ok(pieces.iter().sum())
}

struct Update<'a> {
    moments: &'a Mutex<[Vec<f32>; 2]>,
    factors: Factors,
}

impl InplaceOp2 for Update<'_> {
    fn name(&self) -> &'static str {
        "adam"
    }

    fn cpu_fwd(
        &self,
        weights: &mut CpuStorage,
        _: &Layout,
        gradient: &CpuStorage,
        layout: &Layout,
    ) -> candle_core::Result<()> {
        // A variable owns all of its storage.
        let CpuStorage::F32(weights) = weights else { candle_core::bail!("weights must be f32") };
        let [mean, square] = &mut *lock(self.moments);
        let pieces = (
            weights.par_chunks_mut(PIECE),
            contiguous(gradient, layout)?.par_chunks(PIECE),
            mean.par_chunks_mut(PIECE),
            square.par_chunks_mut(PIECE),
        );
        pieces.into_par_iter().for_each(|(weights, gradient, mean, square)| {
            Kernel::best().vectorised(
                #[inline(always)]
                || self.factors.apply(weights, gradient, mean, square),
            );
        });
        Ok(())
    }
}

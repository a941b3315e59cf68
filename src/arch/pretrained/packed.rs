//! Scoring from a file that all connections share. The linear maps are in int8, and the word embeddings
//! in f16. candle computes the rest.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::identity;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor};
use half::f16;

use super::parameters::{Exact, Parameters, unlisted};
use super::{Design, Encoder, Family, Layout};
use crate::arch::forms::{calibration_sample, text_by_text};
use crate::arch::{Architecture, Description, Input, Packing, ScoringForm, WeightFiles};
use crate::kernels::sections::{SectionReader, SectionWriter, values};
use crate::kernels::{Kernel, PackedLinear, Quantised};
use crate::model::States;
use crate::support::watch::Stop;
use crate::{Error, Result};

impl Packing for Family {
    fn pack(
        &self,
        model: &Description,
        files: WeightFiles,
        sections: &mut SectionWriter,
        stop: &Stop,
    ) -> Result<()> {
        let Encoder { design, parameters, is_classifier } = self.load(model, files)?;
        let parameters = Measuring { exact: parameters, input_sizes: RefCell::default() };
        let encoder = Encoder { design, parameters, is_classifier };
        let sample = calibration_sample(&*self.tokenizer(model)?)?;
        if !sample.ids().is_empty() {
            encoder.states(&sample, stop)?;
        }
        let Measuring { exact, input_sizes } = encoder.parameters;
        let (input_sizes, layout) =
            (input_sizes.into_inner(), layout(&*encoder.design, is_classifier)?);

        sections.push(&[u8::from(is_classifier)]);
        let words = exact.tensors.any(self.words)?.to_dtype(DType::F16)?;
        sections.push(&words.flatten_all()?.to_vec1::<f16>()?);
        for (name, [outputs, inputs]) in &layout.linears {
            stop.check()?;
            let bias = exact.find(&format!("{name}.bias"))?.as_ref().map(values).transpose()?;
            let sizes = input_sizes.get(name).cloned().unwrap_or_else(|| vec![1.0; *inputs]);
            let bias = bias.unwrap_or_else(|| vec![0.0; *outputs]);
            PackedLinear::write(
                Kernel::best(),
                &values(&exact.weight(name)?)?,
                &bias,
                &sizes,
                sections,
            );
        }
        layout
            .others
            .iter()
            .try_for_each(|(name, _)| sections.push_tensor(&exact.tensors.any(name)?))
    }

    fn open(&self, model: &Description) -> Result<Box<dyn ScoringForm>> {
        Ok(Box::new(PackedForm((self.design)(&model.config)?)))
    }
}

fn layout(design: &dyn Design, is_classifier: bool) -> Result<Layout> {
    let mut layout = design.layout();
    if is_classifier {
        layout.others.extend(design.stock_classifier()?.layout.others);
    }
    Ok(layout)
}

/// Notes the root mean square of each input of each linear map, the first time that the map is applied.
struct Measuring {
    exact: Exact,
    input_sizes: RefCell<BTreeMap<String, Vec<f32>>>,
}

impl Parameters for Measuring {
    fn look_up(&self, ids: &[u32]) -> Result<Tensor> {
        self.exact.look_up(ids)
    }

    fn linear(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let sizes = values(&x.sqr()?.mean(0)?.sqrt()?)?;
        self.input_sizes.borrow_mut().entry(name.to_owned()).or_insert(sizes);
        self.exact.linear(name, x)
    }

    fn find(&self, name: &str) -> Result<Option<Tensor>> {
        self.exact.find(name)
    }
}

struct PackedForm(Arc<dyn Design>);

impl ScoringForm for PackedForm {
    fn states(
        &self,
        inputs: &[Input],
        mut packed: SectionReader,
        stop: &Stop,
    ) -> Result<Vec<States>> {
        let is_classifier = packed.take::<u8>() == [1];
        let (Layout { linears, others }, words) = (layout(&*self.0, is_classifier)?, packed.take());
        let linear = |(name, [outputs, _]): (_, [usize; 2])| {
            (name, (PackedLinear::read(&mut packed), outputs))
        };
        let linears = linears.into_iter().map(linear).collect();
        let others =
            others.into_iter().map(|(name, shape)| (name, (packed.take(), shape))).collect();
        let parameters = Packed { hidden: self.0.shape().hidden, words, linears, others };
        let encoder = Encoder { design: Arc::clone(&self.0), parameters, is_classifier };
        text_by_text(inputs, stop, |text| encoder.states(text, stop))
    }
}

struct Packed<'a> {
    hidden: usize,
    words: &'a [f16],
    /// Each map, with its number of outputs.
    linears: BTreeMap<String, (PackedLinear<'a>, usize)>,
    /// Each other tensor's values, with its shape.
    others: BTreeMap<String, (&'a [f32], Vec<usize>)>,
}

impl Parameters for Packed<'_> {
    fn look_up(&self, ids: &[u32]) -> Result<Tensor> {
        let mut rows = Vec::with_capacity(ids.len() * self.hidden);
        for &id in ids {
            let row = self.words.chunks_exact(self.hidden).nth(id as usize).ok_or_else(|| {
                Error::malformed("model", format!("it has no embedding for the token {id}"))
            })?;
            rows.extend(row.iter().map(|value| value.to_f32()));
        }
        Ok(Tensor::from_vec(rows, (ids.len(), self.hidden), &Device::Cpu)?)
    }

    fn linear(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let (linear, outputs) = self.linears.get(name).ok_or_else(|| unlisted(name))?;
        let (kernel, tokens) = (Kernel::best(), x.dim(0)?);
        let (mut quantised, mut y) = (Quantised::default(), vec![0.0; tokens * outputs]);
        linear.apply(kernel, quantised.load(kernel, &values(x)?, linear), &mut y, identity);
        Ok(Tensor::from_vec(y, (tokens, *outputs), &Device::Cpu)?)
    }

    fn find(&self, name: &str) -> Result<Option<Tensor>> {
        let tensor = |(values, shape): &(&[f32], Vec<usize>)| {
            Tensor::from_slice(values, &shape[..], &Device::Cpu)
        };
        Ok(self.others.get(name).map(tensor).transpose()?)
    }
}

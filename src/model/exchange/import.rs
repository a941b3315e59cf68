//! Reading one of our own exports, and the tensors of anyone's weight file.

use std::collections::BTreeMap;

use candle_core::Device;

use super::{MANIFEST, OWN_FOLDER, torch};
use crate::model::source::SourceFiles;
use crate::model::{Activation, Checkpoint, Manifest, ModelFile, Tensors, tokenizer};
use crate::support::error::quoted;
use crate::{Error, Result};

/// The options of `enn_import`, which say what another library's files do not.
#[derive(Default, PartialEq)]
pub struct ImportOptions {
    pub labels: Option<Vec<String>>,
    pub positive_label: Option<String>,
    pub activation: Option<Activation>,
    pub max_tokens: Option<usize>,
    pub ood_threshold: Option<f64>,
    pub train_prior: Option<Vec<f64>>,
}

/// The model in the subfolder that an export of ours has, if there is one.
pub(crate) fn read_export(source: &SourceFiles) -> Result<Option<Checkpoint>> {
    let path = |file| format!("{OWN_FOLDER}/{file}");
    let json = match source.has_folder(OWN_FOLDER) {
        true => Some(source.read(&path(MANIFEST), Manifest::MAX_BYTES)?),
        false => source.read_optional(&path(MANIFEST), Manifest::MAX_BYTES)?,
    };
    let Some(json) = json else { return Ok(None) };
    let json = str::from_utf8(&json).map_err(|cause| Error::malformed(MANIFEST, cause))?;
    let manifest = Manifest::from_json(json)?;
    manifest.check_agreement()?;
    manifest.require_memory("import the model")?;
    let mut files = BTreeMap::new();
    for &kind in manifest.files.keys() {
        files.insert(kind, source.read(&path(kind.file_name()), kind.max_bytes())?);
    }
    if let Some(json) = files.get(&ModelFile::Tokenizer) {
        tokenizer::check_limits(json)?;
    }
    Ok(Some(Checkpoint { manifest, files }))
}

/// The float tensors of a safetensors or PyTorch file, as f32. `check` may stop the work.
pub(crate) fn read_tensors(weights: Vec<u8>, check: &dyn Fn() -> Result<()>) -> Result<Tensors> {
    let stored = match torch::is_torch(&weights) {
        true => torch::state_dict(&weights, check)?,
        false => Tensors::parse("weights", &weights, &Device::Cpu)?,
    };
    let mut tensors = Tensors::default();
    for (name, _) in stored.0.iter().filter(|(_, it)| it.dtype().is_float() && it.elem_count() > 0)
    {
        check()?;
        let tensor = stored.any(name)?;
        if !tensor.sum_all()?.to_scalar::<f32>()?.is_finite() {
            return Err(Error::malformed(
                "model",
                format!("the tensor {} is not finite", quoted(name)),
            ));
        }
        // The prefix is that of a model saved inside `DataParallel`.
        tensors.put(name.strip_prefix("module.").unwrap_or(name), &tensor);
    }
    Ok(tensors)
}

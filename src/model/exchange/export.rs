//! A model as a folder.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{MANIFEST, OWN_FOLDER};
use crate::model::{Checkpoint, ModelFile};
use crate::support::leftovers::Temporary;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// The files of an export, by their paths within its folder.
pub struct Export(Vec<(PathBuf, Vec<u8>)>);

/// A network with its head, in the form that other libraries load.
pub struct PortableNetwork {
    /// The content of `config.json`.
    pub config: Value,
    /// The content of `model.safetensors`.
    pub weights: Vec<u8>,
    /// A model whose tokenizer no other library can load has no padding token.
    pub padding_id: Option<usize>,
}

impl Export {
    pub(crate) fn new(checkpoint: Checkpoint, network: PortableNetwork) -> Result<Self> {
        let (manifest, PortableNetwork { config, weights, padding_id }) =
            (&checkpoint.manifest, network);
        let tokenizer = manifest.read(ModelFile::Tokenizer, &checkpoint)?;
        let padding_token = |id| -> Result<_> {
            let tokenizer = tokenizers::Tokenizer::from_bytes(&tokenizer)
                .map_err(|cause| Error::malformed(ModelFile::Tokenizer.file_name(), cause))?;
            Ok(tokenizer.id_to_token(id as u32))
        };
        let padding = padding_id.map(padding_token).transpose()?.flatten();
        let tokenizer_config = json!({
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "model_max_length": manifest.max_tokens,
            "pad_token": padding,
            "split_special_tokens": true,
        });
        let stock = [
            (ModelFile::Config.file_name(), format!("{config:#}\n").into()),
            (ModelFile::Backbone.file_name(), weights),
            (ModelFile::Tokenizer.file_name(), tokenizer),
            ("tokenizer_config.json", format!("{tokenizer_config:#}\n").into()),
        ];
        let own = (checkpoint.files.into_iter().map(|(kind, content)| (kind.file_name(), content)))
            .chain([(MANIFEST, checkpoint.manifest.to_json().into())])
            .map(|(name, content)| (Path::new(OWN_FOLDER).join(name), content));
        Ok(Self(own.chain(stock.map(|(name, content)| (name.into(), content))).collect()))
    }

    /// Writes the export into a folder that is new or empty. The files appear only once all are
    /// written.
    pub fn write(&self, folder: &Path, watch: &dyn Watch) -> Result<()> {
        let failed = || Error::io("export to", folder);
        if !folder.exists() {
            create_folder(folder).map_err(failed())?;
        }
        if fs::read_dir(folder).map_err(failed())?.next().is_some() {
            return Err(failed()(ErrorKind::DirectoryNotEmpty.into()));
        }
        let draft = Temporary::new(tempfile::tempdir_in(folder).map_err(failed())?.keep());
        create_folder(&draft.path().join(OWN_FOLDER)).map_err(failed())?;
        for (name, content) in &self.0 {
            let mut file = create_file(&draft.path().join(name)).map_err(failed())?;
            for chunk in content.chunks(16 << 20) {
                watch.check()?;
                file.write_all(chunk).map_err(failed())?;
            }
        }
        let publish =
            |entry: fs::DirEntry| fs::rename(entry.path(), folder.join(entry.file_name()));
        let entries: std::io::Result<Vec<_>> =
            fs::read_dir(draft.path()).and_then(Iterator::collect);
        entries.and_then(|entries| entries.into_iter().try_for_each(publish)).map_err(failed())
    }
}

// Readable by others whatever the server's umask, as the files of `COPY TO` are.

fn create_folder(path: &Path) -> std::io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

fn create_file(path: &Path) -> std::io::Result<fs::File> {
    let file = fs::File::create_new(path)?;
    file.set_permissions(Permissions::from_mode(0o644))?;
    Ok(file)
}

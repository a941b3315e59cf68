//! One `tokenizer.json` that does what transformers does with all of a model's tokenizer files.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{limits, malformed, wordpiece};
use crate::model::ModelFile;
use crate::model::source::{MAX_SETTINGS_BYTES, MAX_TOKENIZER_BYTES, SourceFiles, parse_settings};
use crate::support::error::quoted;
use crate::{Error, Result};

pub(super) const SETTINGS: &str = "tokenizer_config.json";

pub(super) const SAVE_AS_FAST: &str = "Write its tokenizer.json with \
    AutoTokenizer.from_pretrained(name, use_fast=True).save_pretrained(folder).";

/// The tokenizer classes that are BERT's under another name.
const BERT_CLASSES: [&str; 5] = ["Bert", "DistilBert", "Electra", "MobileBert", "SqueezeBert"];

/// What `tokenizer_config.json` says that changes the tokens of a text.
#[derive(Deserialize)]
pub(super) struct Settings {
    pub tokenizer_class: Option<String>,
    pub do_lower_case: Option<bool>,
    pub strip_accents: Option<bool>,
    pub tokenize_chinese_chars: Option<bool>,
    pub do_basic_tokenize: Option<bool>,
    pub never_split: Option<Vec<String>>,
    #[serde(flatten)]
    pub others: serde_json::Map<String, Value>,
}

impl Settings {
    /// Where the settings name no class, transformers takes the one in `config.json`.
    fn parse(json: Option<Vec<u8>>, files: &SourceFiles) -> Result<Self> {
        #[derive(Deserialize)]
        struct Config {
            tokenizer_class: Option<String>,
        }
        let mut settings: Self = parse_settings(SETTINGS, json.as_deref().unwrap_or(b"{}"))?;
        let config = ModelFile::Config.file_name();
        if settings.tokenizer_class.is_none()
            && let Some(json) = files.read_optional(config, MAX_SETTINGS_BYTES)?
        {
            settings.tokenizer_class = parse_settings::<Config>(config, &json)?.tokenizer_class;
        }
        Ok(settings)
    }

    /// The class that it names, unless that is one of BERT's.
    pub fn other_class(&self) -> Option<&str> {
        self.tokenizer_class.as_deref().filter(|class| {
            let model = class.trim_end_matches("Fast").trim_end_matches("Tokenizer");
            !BERT_CLASSES.contains(&model)
        })
    }
}

pub(crate) fn read(files: &SourceFiles) -> Result<Vec<u8>> {
    let json = if files.has("tokenizer.json")? {
        let json = files.read("tokenizer.json", MAX_TOKENIZER_BYTES)?;
        limits::check_limits(&json)?;
        let settings = Settings::parse(files.read_optional(SETTINGS, MAX_SETTINGS_BYTES)?, files)?;
        return apply(&settings, json);
    } else if files.has("vocab.txt")? {
        // Nothing else says whether this vocabulary is cased, so its absence must be certain.
        let settings =
            Settings::parse(files.read_unless_absent(SETTINGS, MAX_SETTINGS_BYTES)?, files)?;
        let added = files.read_optional(wordpiece::ADDED_TOKENS, MAX_SETTINGS_BYTES)?;
        let vocabulary = files.read("vocab.txt", MAX_TOKENIZER_BYTES)?;
        wordpiece::tokenizer_json(&vocabulary, &settings, added.as_deref())?
    } else if files.has("vocab.json")? && files.has("merges.txt")? {
        let problem = "the model has vocab.json and merges.txt, but no tokenizer.json";
        return Err(Error::unsupported(problem, SAVE_AS_FAST));
    } else if files.has("spm.model")? {
        return Err(Error::unsupported(
            "the model has spm.model, but no tokenizer.json",
            SAVE_AS_FAST,
        ));
    } else {
        files.read("tokenizer.json", MAX_TOKENIZER_BYTES)?
    };
    limits::check_limits(&json).map(|()| json)
}

/// BERT's tokenizer classes let the settings override the normalizer, and the other classes do not.
/// A file that already agrees keeps its bytes, so that the models on one backbone share it.
fn apply(settings: &Settings, json: Vec<u8>) -> Result<Vec<u8>> {
    let mut tokenizer: Value = serde_json::from_slice(&json).map_err(malformed)?;
    let Some(normalizer) = tokenizer.get_mut("normalizer").filter(|it| it.is_object()) else {
        return Ok(json);
    };
    if normalizer["type"] != "BertNormalizer" {
        return Ok(json);
    }
    let mut is_changed = false;
    for (setting, field, wanted) in [
        ("do_lower_case", "lowercase", settings.do_lower_case),
        ("strip_accents", "strip_accents", settings.strip_accents),
        ("tokenize_chinese_chars", "handle_chinese_chars", settings.tokenize_chinese_chars),
    ] {
        // Accents are stripped together with case, unless the normalizer says otherwise.
        let actual = normalizer[field].as_bool().or(normalizer["lowercase"].as_bool());
        let Some(wanted) = wanted.filter(|&wanted| Some(wanted) != actual) else { continue };
        if let Some(class) = settings.other_class() {
            return Err(Error::unsupported(
                format!(
                    "{SETTINGS} has {setting} {wanted} for the class {}, and tokenizer.json does \
                     the opposite",
                    quoted(class)
                ),
                "Make the two files agree with how the model was trained.",
            ));
        }
        normalizer[field] = json!(wanted);
        is_changed = true;
    }
    Ok(if is_changed { tokenizer.to_string().into_bytes() } else { json })
}

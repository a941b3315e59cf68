//! A toy task, and a random encoder so small that it learns the task in a moment.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

use super::{Db, server_folder};

const GOOD: &str = "good,great,lovely,tasty,kind,clean";
const BAD: &str = "bad,awful,rude,cold,dirty,slow";
const FILLER: &str = "the,food,room,staff,was,very,and,our,table,stay,quite,service";
const FOREIGN: &str = "quark,tariff,basalt,senate,orbit,enzyme,glacier,sonnet,vector,treaty";

const HIDDEN: usize = 32;
const POSITIONS: usize = 128;

/// The folder of the encoder.
pub fn tiny_backbone() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(write_backbone);
    &FOLDER
}

fn write_backbone() -> PathBuf {
    let folder = server_folder();
    let letters = ('a'..='z').flat_map(|letter| [letter.to_string(), format!("##{letter}")]);
    let words = ["[PAD],[UNK],[CLS],[SEP],[MASK]", GOOD, BAD, FILLER, FOREIGN].join(",");
    let tokens = words.split(',').map(str::to_owned).chain(letters);
    let vocabulary: serde_json::Map<_, _> =
        tokens.zip(0..).map(|(it, id)| (it, json!(id))).collect();
    let config = json!({
        "model_type": "bert", "vocab_size": vocabulary.len(), "hidden_size": HIDDEN,
        "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": HIDDEN,
        "max_position_embeddings": POSITIONS,
    });
    fs::write(folder.join("model.safetensors"), weights(vocabulary.len())).unwrap();
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": vocabulary,
        },
    });
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    fs::write(folder.join("tokenizer.json"), tokenizer.to_string()).unwrap();
    folder
}

fn weights(vocabulary: usize) -> Vec<u8> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut tensors = Vec::new();
    let mut add = |name: String, shape: &[usize], mean: f32, spread: f32| {
        let values =
            (0..shape.iter().product()).map(|_| mean + spread * random.random_range(-1.0..1.0));
        tensors.push((
            name,
            shape.to_vec(),
            values.flat_map(f32::to_le_bytes).collect::<Vec<u8>>(),
        ));
    };
    for (table, rows, spread) in
        [("word", vocabulary, 1.0), ("position", POSITIONS, 0.05), ("token_type", 2, 0.05)]
    {
        add(format!("embeddings.{table}_embeddings.weight"), &[rows, HIDDEN], 0.0, spread);
    }
    let layer = "encoder.layer.0";
    for norm in ["embeddings", &format!("{layer}.attention.output"), &format!("{layer}.output")] {
        add(format!("{norm}.LayerNorm.weight"), &[HIDDEN], 1.0, 0.1);
        add(format!("{norm}.LayerNorm.bias"), &[HIDDEN], 0.0, 0.1);
    }
    let attention = ["self.query", "self.key", "self.value", "output.dense"]
        .map(|it| format!("attention.{it}"));
    for linear in attention.iter().map(String::as_str).chain(["intermediate.dense", "output.dense"])
    {
        add(format!("{layer}.{linear}.weight"), &[HIDDEN, HIDDEN], 0.0, 0.1);
        add(format!("{layer}.{linear}.bias"), &[HIDDEN], 0.0, 0.1);
    }
    let views = tensors.iter().map(|(name, shape, bytes)| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytes).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}

/// The named arguments of `train_enn` that make it quick, with more `options` as JSON fields.
pub fn quickly(options: &str) -> String {
    let folder = tiny_backbone().display();
    format!(
        r#"backbone => '{folder}',
           options => '{{"epochs": 4, "learning_rate": 0.01}}'::jsonb || '{{{options}}}'::jsonb"#
    )
}

/// A call that trains on the tables of [`Db::add_task`].
pub fn training(model: &str, options: &str) -> String {
    format!("CALL train_enn('{model}', 'labeled', 'other', {})", quickly(options))
}

impl Db {
    /// Creates `labeled (id, shop, text, label)`, with 400 rows in 20 shops, and `other (text)`.
    pub fn add_task(&mut self) {
        let any = |words: &str| {
            format!(
                "(string_to_array('{words}', ','))[ceil(random() * {})]",
                words.split(',').count()
            )
        };
        let mood = format!("CASE WHEN id % 2 = 0 THEN {} ELSE {} END", any(GOOD), any(BAD));
        let (filler, foreign) = (any(FILLER), any(FOREIGN));
        self.run(&format!(
            "SELECT setseed(0.5);
             CREATE TABLE labeled AS
             SELECT id, id / 2 % 20 AS shop,
                    concat_ws(' ', {filler}, {mood}, {filler}, {mood}, {mood}) AS text,
                    CASE WHEN id % 2 = 0 THEN 'positive' ELSE 'negative' END AS label
             FROM generate_series(1, 400) AS id;
             CREATE TABLE other AS
             SELECT concat_ws(' ', {foreign}, {foreign}, {foreign}, {foreign}) AS text
             FROM generate_series(1, 200);
             GRANT SELECT ON labeled, other TO PUBLIC"
        ));
    }

    /// A new database with the task's tables.
    pub fn with_task() -> Self {
        let mut db = Self::new();
        db.add_task();
        db
    }

    /// The same, with version 1 of the model `m` deployed and made this connection's default.
    pub fn with_model() -> Self {
        let mut db = Self::with_task();
        db.run(&training("m", ""));
        db.run("SET enn.model = 'm'");
        db
    }

    /// Trains and deploys one more version of `m`, unlike those of other seeds.
    pub fn retrain(&mut self, seed: u32) {
        self.run(&training("m", &format!(r#""seed": {seed}, "deploy": "always""#)));
    }

    /// A role that may train from a folder.
    pub fn trainer(&mut self, name: &str) -> String {
        self.role(name, "IN ROLE enn_trainer, pg_read_server_files")
    }
}

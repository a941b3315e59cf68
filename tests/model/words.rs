//! The models of word counts. tests/reference/word_models.py wrote what scikit-learn gives.

use pg_enn::arch::bag::{Document, Linear, Sample, fit};
use pg_enn::model::options::TrainingMethod;
use pg_enn::model::{Signals, Vocabulary};
use pg_enn::support::watch::Stop;
use rand::Rng;
use serde::Deserialize;
use serde_json::json;

use crate::support::{assert_near, corpus, random, train_from_scratch};

#[derive(Deserialize)]
struct Case {
    /// The count of each word in each document.
    counts: Vec<Vec<f32>>,
    labels: Vec<usize>,
    penalty: f64,
    mnb: Vec<Vec<f64>>,
    logistic: Vec<Vec<f64>>,
}

fn cases() -> Vec<Case> {
    serde_json::from_str(include_str!("fixtures/words.json")).unwrap()
}

impl Case {
    fn fit(&self, method: TrainingMethod) -> Linear {
        let document = |(counts, &class): (&Vec<f32>, &usize)| Document {
            class,
            counts: (1..).zip(counts.iter().copied()).filter(|&(_, count)| count > 0.0).collect(),
        };
        let documents: Vec<_> = self.counts.iter().zip(&self.labels).map(document).collect();
        let (words, classes) = (self.counts[0].len() + 1, self.mnb[0].len());
        let sample = Sample { documents: documents.iter().collect(), words, classes };
        fit(method, &sample, self.penalty, &Stop::default()).unwrap()
    }
}

#[test]
fn naive_bayes_and_the_l1_logistic_model_agree_with_scikit_learn() {
    for case in cases() {
        for (method, expected) in
            [(TrainingMethod::Mnb, &case.mnb), (TrainingMethod::Logistic, &case.logistic)]
        {
            let Linear { weights, bias } = case.fit(method);
            for (counts, expected) in case.counts.iter().zip(expected) {
                let rows = || weights.chunks(bias.len()).skip(1).zip(counts);
                let logit = |class: usize| {
                    bias[class] + rows().map(|(row, count)| row[class] * count).sum::<f32>()
                };
                let signals = Signals::of_logits((0..bias.len()).map(logit).collect());
                signals
                    .log_probabilities()
                    .zip(expected)
                    .for_each(|(log, &p)| assert_near(log.exp(), p, 0.003));
            }
        }
    }
}

/// Against proximal gradient descent on the objective as it is defined.
#[test]
fn sage_maximises_its_penalised_likelihood() {
    let case = Case { penalty: 4.0, ..cases().remove(0) };
    let count = |class, word: usize| -> f64 {
        case.counts
            .iter()
            .zip(&case.labels)
            .filter(|(_, label)| **label == class)
            .map(|(counts, _)| f64::from(counts[word]))
            .sum()
    };
    let words = case.counts[0].len();
    let [first, second] = [0, 1].map(|class| {
        let observed: Vec<f64> = (0..words).map(|word| count(class, word)).collect();
        let (total, mut deviations, mut logs) =
            (observed.iter().sum::<f64>(), vec![0.0_f64; words], Vec::new());
        for _ in 0..5000 {
            let logit =
                |word| ((1.0 + count(0, word) + count(1, word)).ln() + deviations[word]) as f32;
            logs =
                Signals::of_logits((0..words).map(logit).collect()).log_probabilities().collect();
            for ((deviation, observed), log) in deviations.iter_mut().zip(&observed).zip(&logs) {
                let free = *deviation + observed / total - log.exp();
                *deviation = (free.abs() - case.penalty / total).max(0.0).copysign(free);
            }
        }
        assert!(deviations.contains(&0.0) && deviations.iter().any(|&deviation| deviation != 0.0));
        logs
    });
    for (word, row) in case.fit(TrainingMethod::Sage).weights.chunks(2).skip(1).enumerate() {
        assert_near((row[1] - row[0]).into(), second[word] - first[word], 1e-3);
    }
}

#[test]
fn the_exported_vocabulary_gives_the_same_ids_in_the_tokenizers_library() {
    let texts = ["Don't STOP... café, 4x4 ΟΔΟΣ", "東京\u{a0}café_bar 😀😀 İs ½\tdon't"];
    let vocabulary =
        Vocabulary::of(texts.iter().map(|text| Ok(text.to_string())), 99, 1, 12).unwrap();
    let library = tokenizers::Tokenizer::from_bytes(vocabulary.to_json()).unwrap();
    let read = Vocabulary::parse(&vocabulary.to_json()).unwrap();
    for text in texts {
        assert_eq!(read.ids(text, 99), library.encode(text, false).unwrap().get_ids());
    }
}

/// A fifth of the rows are long and mislabeled, so 0.8 is the best accuracy. The pseudocount with the
/// lowest cross-entropy leaves the short rows to a word that only follows length, and gets under 0.6.
#[test]
fn cross_validation_does_not_smooth_naive_bayes_away() {
    let random = &mut random(0);
    let rows = (0..1200).map(|row| {
        let mislabeled = row % 10 < 2;
        let topic = (row + usize::from(mislabeled)) % 2;
        let telling = (0..if mislabeled || row % 3 == 0 { 60 } else { 6 })
            .map(|_| format!("w{} ", 200 * topic + random.random_range(0..200)));
        (telling.collect::<String>() + &"the ".repeat(40 + 10 * topic), ["a", "b"][row % 2])
    });
    let corpus = corpus(&rows.collect::<Vec<_>>(), &[]);
    let given = json!({"method": "mnb", "validation_share": 0.5});
    let accuracy = train_from_scratch(corpus, "bag_of_words", given).accuracy;
    assert!(accuracy > 0.72, "{accuracy}");
}

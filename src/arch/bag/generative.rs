//! A language model for each class (Keith and O'Connor 2018). A logit is a log joint probability.

use super::{Linear, Sample};

pub struct Counts {
    /// Each class has a count of every word but the unknown one.
    words: Vec<Vec<f64>>,
    documents: Vec<f64>,
}

impl Counts {
    pub fn new(sample: &Sample) -> Self {
        let mut words = vec![vec![0.0; sample.words - 1]; sample.classes];
        let mut documents = vec![0.0; sample.classes];
        for document in &sample.documents {
            documents[document.class] += 1.0;
            for &(word, count) in &document.counts {
                words[document.class][word as usize - 1] += f64::from(count);
            }
        }
        Self { words, documents }
    }

    pub fn naive_bayes(&self, pseudocount: f64) -> Linear {
        self.model(|counts| counts.iter().map(|count| count + pseudocount).collect())
    }

    /// A word's probability is its background frequency times exp(η), normalised, and |η| is
    /// penalised. At the optimum its expected count is the background's, moved no further than it
    /// takes to come within `penalty` of the observed count. That leaves only the scale to find.
    pub fn sage(&self, penalty: f64) -> Linear {
        let overall = |word| 1.0 + self.words.iter().map(|counts| counts[word]).sum::<f64>();
        let background: Vec<f64> = (0..self.words[0].len()).map(overall).collect();
        self.model(|counts| {
            let expected = |scale: f64| {
                let near = move |(count, background): (&f64, &f64)| {
                    (scale * background).clamp(count - penalty, count + penalty)
                };
                counts.iter().zip(&background).map(near)
            };
            let total: f64 = counts.iter().sum();
            let (mut low, mut high) = (1e-15_f64, 1.0_f64);
            for _ in 0..24 {
                let middle = (low * high).sqrt();
                *(if expected(middle).sum::<f64>() > total { &mut high } else { &mut low }) =
                    middle;
            }
            expected(high).collect()
        })
    }

    /// `frequencies` turns a class's counts into positive numbers in proportion to its probabilities.
    fn model(&self, frequencies: impl Fn(&[f64]) -> Vec<f64>) -> Linear {
        let classes = self.words.len();
        let mut weights = vec![0.0; (self.words[0].len() + 1) * classes];
        for (class, counts) in self.words.iter().enumerate() {
            let frequencies = frequencies(counts);
            let total: f64 = frequencies.iter().sum();
            for (row, frequency) in weights.chunks_exact_mut(classes).skip(1).zip(frequencies) {
                row[class] = (frequency / total).ln() as f32;
            }
        }
        // What all classes share changes no probability, and would cost a long text its precision.
        for row in weights.chunks_exact_mut(classes) {
            let mean = row.iter().sum::<f32>() / classes as f32;
            row.iter_mut().for_each(|weight| *weight -= mean);
        }
        Linear {
            weights,
            bias: self.documents.iter().map(|count| count.max(0.5).ln() as f32).collect(),
        }
    }
}

//! How well a model finds the mentions of themes, and tells praise from blame.

use super::{Measure, OodReport};
use crate::opinion::Dirichlet;

pub struct ThemeEvaluation {
    classes: usize,
    /// For each theme, the probability of a mention in the rows that have none, and in those that have one.
    mentions: Vec<[Vec<f32>; 2]>,
    /// The share of praise in the evidence of mentions that blame, and of those that praise.
    tones: [Vec<f32>; 2],
    /// For each theme, its mentions that were found, and its mentions plus the rows labeled as one.
    found: Vec<[usize; 2]>,
}

impl ThemeEvaluation {
    pub fn new(themes: usize, classes: usize) -> Self {
        let (mentions, found) = (vec![Default::default(); themes], vec![[0; 2]; themes]);
        Self { classes, mentions, tones: Default::default(), found }
    }

    pub fn add(&mut self, theme: usize, opinion: &Dirichlet, class: usize) {
        let (alpha, [is_true, is_found]) =
            (opinion.alpha(), [class > 0, opinion.winner() > 0].map(usize::from));
        self.mentions[theme][is_true].push(1.0 - alpha[0] / opinion.strength() as f32);
        self.found[theme][0] += is_true * is_found;
        self.found[theme][1] += is_true + is_found;
        if self.classes == 4 && class % 2 == 1 {
            self.tones[class / 2].push(alpha[3] / (alpha[1] + alpha[3]));
        }
    }

    /// Gives those measures that the rows allow. The first two are means over the themes.
    pub fn measures(&self) -> Vec<Measure> {
        let auc = |[low, high]: &[Vec<f32>; 2]| {
            Some((OodReport::new(low, high)?.auroc, low.len().min(high.len())))
        };
        let f1 = |&[hits, sum]: &[usize; 2]| {
            (sum > 0).then(|| (2.0 * hits as f64 / sum as f64, sum.div_ceil(2)))
        };
        // Each interval is that of a proportion among the rows of the rarer kind, which is a little wide.
        let mean = |name, each: Vec<(f64, usize)>| {
            let count = each.len() as f64;
            let rows = count * count / each.iter().map(|it| (it.1 as f64).recip()).sum::<f64>();
            let value = each.iter().map(|it| it.0).sum::<f64>() / count;
            (count > 0.0).then(|| {
                Measure::of_proportion(name, value, rows, each.iter().map(|it| it.1 as u64).sum())
            })
        };
        let all = [
            mean("mention_auc", self.mentions.iter().filter_map(auc).collect()),
            mean("mention_f1", self.found.iter().filter_map(f1).collect()),
            mean("polarity_auc", auc(&self.tones).into_iter().collect()),
        ];
        all.into_iter().flatten().collect()
    }
}

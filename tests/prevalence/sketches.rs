//! Merging, the stored forms, and readers that are given damaged input.

use std::cell::Cell;

use pg_enn::opinion::{Opinion, OpinionView};
use pg_enn::prevalence::{Accumulator, Calibration, Estimator, Level, Row, Sketch, Target, Weight};
use pg_enn::support::watch::Unwatched;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::shared::{Damage, seeded_cases};
use crate::simulation::*;

/// Two versions of a model, and `n` opinions of theirs, a tenth of them out of distribution.
fn two_versions(classes: usize, n: usize) -> ([Sketch; 2], Vec<Opinion>) {
    let (classifier, mut rng) = (Classifier::balanced(classes, 1.5), seeded(n as u64));
    let mut held_out = classifier.rows(&classifier.prior, 60, 0.3, &mut rng);
    held_out.iter_mut().for_each(|row| row.group = Some(rng.random_range(0..4)));
    let versions = [
        classifier.calibrated(&held_out),
        empty(2, Calibration::from_prior(&any_shares(classes, &mut rng)).unwrap()),
    ];
    let mut rows = classifier.rows(&classifier.prior, n, 0.0, &mut rng);
    rows.iter_mut().for_each(|row| row.ood = rng.random_bool(0.1));
    (versions, rows.iter().map(|row| opinion(row, Some(rng.random_range(1..=2)))).collect())
}

fn one_pass(versions: &[Sketch; 2], opinions: &[Opinion]) -> Sketch {
    let mut sketch = versions[0].clone();
    sketch.merge(&versions[1]).unwrap();
    opinions.iter().for_each(|opinion| sketch.add(opinion, weight_of(opinion)).unwrap());
    sketch
}

/// A third of the rows have a weight, and those span several units.
fn weight_of(opinion: &Opinion) -> Weight {
    let bits = opinion.dirichlet().alpha()[0].to_bits();
    let weight =
        if bits.is_multiple_of(3) { f64::from(bits % 1000 + 1).powi(3) / 7e3 } else { 1.0 };
    Weight::new(weight).unwrap().unwrap()
}

proptest! {
    #![proptest_config(seeded_cases(24))]

    /// The largest cases make the lattice coarsen, at different times in different splits.
    #[test]
    fn merged_sketches_equal_one_pass(
        (classes, n) in prop_oneof![(2..=2usize, 1..3000usize), (3..=5usize, 1..300usize), (8..=8usize, 11_000..12_000usize)],
        shuffle: u64,
        cuts in vec(any::<(Index, Index)>(), 1..10),
    ) {
        let (versions, mut opinions) = two_versions(classes, n);
        let whole = one_pass(&versions, &opinions);
        opinions.shuffle(&mut seeded(shuffle));
        let mut pieces = Vec::new();
        for (cut, _) in &cuts {
            pieces.push(one_pass(&versions, &opinions.split_off(cut.index(opinions.len() + 1))));
        }
        pieces.push(one_pass(&versions, &opinions));
        for (_, partner) in &cuts {
            let piece = pieces.pop().unwrap();
            partner.get_mut(&mut pieces).merge(&piece)?;
        }
        prop_assert_eq!(pieces[0].to_bytes()?, whole.to_bytes()?);
    }

    #[test]
    fn both_stored_forms_read_back_exactly(classes in 2..7usize, n in 0..400usize) {
        let (versions, opinions) = two_versions(classes, n);
        let sketch = one_pass(&versions, &opinions);
        prop_assert_eq!(&Sketch::from_bytes(&sketch.to_bytes()?, &Unwatched)?, &sketch);
        prop_assert_eq!(&Sketch::from_text(&sketch.to_string(), &Unwatched)?, &sketch);
    }
}

#[test]
fn a_sketch_stops_growing() {
    for (classes, limit) in [(2, 2 * 8000), (8, 2 * 300_000)] {
        let (versions, opinions) = two_versions(classes, 60_000);
        let mut sketch = one_pass(&versions, &[]);
        opinions.iter().for_each(|opinion| sketch.add(opinion, Weight::ONE).unwrap());
        let bytes = sketch.to_bytes().unwrap().len();
        assert!(bytes < limit, "{bytes} bytes for {classes} classes");
    }
}

#[test]
fn a_packed_state_counts_as_the_sketch_does() {
    for classes in [2, 4] {
        let (versions, opinions) = two_versions(classes, 2000);
        let state = Accumulator { request: b"asked".to_vec(), sketch: one_pass(&versions, &[]) };
        let (mut bytes, mut repacked) = (state.pack().unwrap(), 0);
        let early = one_pass(&versions, &opinions[..3]).to_bytes().unwrap();
        bytes.extend(vec![0; early.len()]);
        assert!(Accumulator::append_sketch(&mut bytes, &early));
        for opinion in &opinions[3..] {
            let stored = opinion.to_bytes();
            let view = OpinionView::new(&stored).unwrap();
            let row = || Row {
                origin_key: view.origin_key(),
                ood: view.is_ood(),
                alpha: view.alpha(),
                weight: weight_of(opinion),
            };
            assert!(!Accumulator::append_row(&mut bytes, b"other", row()));
            if !Accumulator::append_row(&mut bytes, b"asked", row()) {
                bytes = Accumulator::unpack(&bytes, &Unwatched).unwrap().pack().unwrap();
                assert!(Accumulator::append_row(&mut bytes, b"asked", row()));
                repacked += 1;
            }
        }
        assert!((1..30).contains(&repacked), "repacked {repacked} times");
        let expected = Accumulator { sketch: one_pass(&versions, &opinions), ..state };
        assert_eq!(Accumulator::unpack(&bytes, &Unwatched).unwrap(), expected);
    }
}

#[test]
fn mixing_label_sets_names_both() {
    let mut two = empty(1, Calibration::from_prior(&[0.5, 0.5]).unwrap());
    assert_eq!(
        two.merge(&Sketch::without_model(3).unwrap()).unwrap_err().to_string(),
        "cannot mix labels \"1\" and \"2\" of model \"reviews\" version 1 \
         with labels \"1\", \"2\" and \"3\" of an opinion without a model"
    );
}

/// Whatever a reader accepts must give sane answers.
pub fn exercise(sketch: &Sketch) {
    let mut doubled = sketch.clone();
    if doubled.merge(sketch).is_ok() {
        assert_eq!(Sketch::from_bytes(&doubled.to_bytes().unwrap(), &Unwatched).unwrap(), doubled);
    }
    let level = Level::DEFAULT;
    if let Ok(found) =
        sketch.compare(&doubled, &Target::Label(Some("1".into())), level, false, &Unwatched)
    {
        assert!(
            found.lower <= found.upper && (0.0..=1.0).contains(&found.prob_greater),
            "{found:?}"
        );
    }
    for method in Estimator::ALL {
        for found in sketch.estimates(Level::DEFAULT, method, &Unwatched).unwrap_or_default() {
            let ends = [0.0, found.lower, found.share.unwrap_or(0.5), found.upper, 1.0];
            assert!(ends.windows(2).all(|pair| pair[0] <= pair[1]), "{found:?} from {sketch}");
        }
    }
}

#[test]
fn damaged_input_is_refused_or_harmless() {
    for classes in [2, 3] {
        let (versions, opinions) = two_versions(classes, 12);
        let sketch = one_pass(&versions, &opinions);
        let mut state = Accumulator { request: vec![1], sketch: sketch.clone() }.pack().unwrap();
        let (key, alpha) = (origin(1).key(), vec![7.0; classes].into_iter());
        assert!(Accumulator::append_row(
            &mut state,
            &[1],
            Row { origin_key: &key, ood: false, alpha, weight: Weight::ONE }
        ));
        state.truncate(state.iter().rposition(|&byte| byte != 0).unwrap() + 1);

        type Reader = fn(&[u8]) -> Option<Sketch>;
        let forms: [(Vec<u8>, Reader); 3] = [
            (sketch.to_bytes().unwrap(), |bytes| Sketch::from_bytes(bytes, &Unwatched).ok()),
            (sketch.to_string().into(), |bytes| {
                Sketch::from_text(str::from_utf8(bytes).ok()?, &Unwatched).ok()
            }),
            (state, |bytes| Some(Accumulator::unpack(bytes, &Unwatched).ok()?.sketch)),
        ];
        for (intact, read) in forms {
            let accepted = Cell::new(0);
            let outcome = TestRunner::new(seeded_cases(3000)).run(&Damage::any(), |damage| {
                let sketch = read(&damage.applied_to(&intact));
                accepted.update(|count| count + sketch.inspect(exercise).iter().count());
                Ok(())
            });
            outcome.unwrap();
            assert!((1..1500).contains(&accepted.get()), "accepted {}", accepted.get());
        }
    }
}

/// Release 0.1.0 wrote the sketches of this file, and gave their estimates and 90% intervals.
#[test]
fn sketches_of_format_1_give_nearly_their_old_answers() {
    let cases = Vec::from_iter(include_str!("format_1_cases.jsonl").lines());
    assert_eq!(cases.len(), 8);
    for case in cases {
        let (text, answers): (String, Vec<[f64; 3]>) = serde_json::from_str(case).unwrap();
        let sketch = Sketch::from_text(&text, &Unwatched).unwrap();
        assert_eq!(Sketch::from_text(&sketch.to_string(), &Unwatched).unwrap(), sketch);
        for (found, [estimate, lower, upper]) in
            estimates(&sketch, Estimator::Auto).iter().zip(answers)
        {
            assert_close(found.share.unwrap(), estimate, (upper - lower) / 3.0);
            // A model without held-out rows now gets a wider interval.
            let widest = if text.contains("\"kept\":0") { 4.0 } else { 1.5 };
            let ratio = (found.upper - found.lower) / (upper - lower);
            assert!((0.65..widest).contains(&ratio), "{found:?} against {lower} to {upper}");
        }
    }
}

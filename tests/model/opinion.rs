use pg_enn::opinion::{Basis, Dirichlet, Fingerprint, Opinion, Origin};
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::support::{assert_near, assert_refused, random};

fn any_opinion(random: &mut ChaCha8Rng) -> Opinion {
    let strength = |_| 1.0 + random.random_range(-18f32..80.0).exp();
    let alpha: Vec<f32> = (0..9).map(strength).collect();
    let dirichlet = Dirichlet::new(alpha[..random.random_range(2..=9)].to_vec()).unwrap();
    let mut name = || (0..random.random_range(1..9)).map(|_| random.random::<char>()).collect();
    let (label, model) = (name(), name());
    let origin =
        Origin::new(model, random.random_range(1..=i32::MAX), Fingerprint(random.random()));
    Opinion::new(dirichlet, label, random.random(), origin.ok().filter(|_| random.random()))
        .unwrap()
        .with_basis(if random.random() { Basis::Evidence } else { Basis::Softmax })
}

#[test]
fn the_papers_table_1_has_its_vacuity_and_dissonance() {
    for (alpha, vacuity, dissonance) in
        [([1., 99.], 0.02, 0.), ([50., 50.], 0.02, 0.98), ([1., 1.], 1., 0.)]
    {
        let opinion = Dirichlet::from_f64(&alpha).unwrap();
        assert_near(opinion.vacuity(), vacuity, 1e-12);
        assert_near(opinion.dissonance(), dissonance, 1e-12);
    }
}

#[test]
fn three_classes_have_the_closed_forms() {
    let opinion = Dirichlet::from_f64(&[5.0, 3.0, 2.0]).unwrap();
    assert_near(opinion.dissonance(), 31.0 / 75.0, 1e-12);
    assert_eq!(opinion.probabilities(), [0.5, 0.3, 0.2]);
    assert_near(Dirichlet::from_f64(&[4.0; 3]).unwrap().entropy(), 3f64.ln(), 1e-12);
}

#[test]
fn vacuity_and_dissonance_share_at_most_the_whole() {
    let random = &mut random(1);
    for _ in 0..500 {
        let opinion = any_opinion(random);
        let (vacuity, dissonance) =
            (opinion.dirichlet().vacuity(), opinion.dirichlet().dissonance());
        assert!(
            vacuity > 0.0 && dissonance >= 0.0 && vacuity + dissonance <= 1.0 + 1e-9,
            "{opinion}"
        );
    }
}

#[test]
fn both_stored_forms_round_trip_exactly() {
    let random = &mut random(2);
    for _ in 0..2000 {
        let opinion = any_opinion(random);
        assert_eq!(opinion.to_string().parse::<Opinion>().unwrap(), opinion);
        assert_eq!(Opinion::from_bytes(&opinion.to_bytes()).unwrap(), opinion);
    }
}

#[test]
fn damaged_bytes_are_refused_or_are_the_only_form_of_another_opinion() {
    let random = &mut random(3);
    for _ in 0..5000 {
        let mut bytes = any_opinion(random).to_bytes();
        let at = random.random_range(0..bytes.len());
        if random.random() {
            bytes[at] = random.random()
        } else {
            bytes.truncate(at)
        }
        if let Ok(opinion) = Opinion::from_bytes(&bytes) {
            assert_eq!(opinion.to_bytes(), bytes);
        }
    }
}

#[test]
fn a_bad_strength_is_named() {
    assert_refused(Opinion::from_alpha(&[2.0, 0.999_999_999]), "not 0.999999999");
    assert_refused(Opinion::from_alpha(&[2.0, f64::NAN]), "not NaN");
    assert_refused(Opinion::from_alpha(&[2.0, 1e300]), "not 1e300");
    assert_refused(Opinion::from_alpha(&[2.0]), "at least 2, not 1");
}

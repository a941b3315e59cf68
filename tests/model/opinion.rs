use pg_enn::opinion::{Basis, Dirichlet, Fingerprint, Opinion, Origin};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::shared::{Damage, seeded_cases};
use crate::support::{assert_near, assert_refused};

prop_compose! {
    fn any_origin()(model in "(?s).{1,8}", version in 1..=i32::MAX, hash: [u8; 8]) -> Option<Origin> {
        Origin::new(model, version, Fingerprint(hash)).ok()
    }
}

prop_compose! {
    fn any_opinion()(
        log_evidence in vec(-18f32..80.0, 2..=9),
        label in "[^\0]{1,8}",
        origin in prop_oneof![Just(None), any_origin()],
        basis in prop_oneof![Just(Basis::Evidence), Just(Basis::Softmax)],
        is_ood: bool,
    ) -> Opinion {
        let alpha = log_evidence.iter().map(|log| 1.0 + log.exp()).collect();
        Opinion::new(Dirichlet::new(alpha).unwrap(), label, is_ood, origin).unwrap().with_basis(basis)
    }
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

proptest! {
    #![proptest_config(seeded_cases(3000))]

    #[test]
    fn vacuity_and_dissonance_share_at_most_the_whole(opinion in any_opinion()) {
        let (vacuity, dissonance) = (opinion.dirichlet().vacuity(), opinion.dirichlet().dissonance());
        prop_assert!(vacuity > 0.0 && dissonance >= 0.0 && vacuity + dissonance <= 1.0 + 1e-9);
    }

    #[test]
    fn both_stored_forms_round_trip_exactly(opinion in any_opinion()) {
        prop_assert_eq!(&opinion.to_string().parse::<Opinion>()?, &opinion);
        prop_assert_eq!(&Opinion::from_bytes(&opinion.to_bytes())?, &opinion);
    }

    #[test]
    fn damaged_bytes_are_refused_or_are_the_only_form_of_another_opinion(
        opinion in any_opinion(),
        damage in Damage::any(),
    ) {
        let bytes = damage.applied_to(&opinion.to_bytes());
        if let Ok(other) = Opinion::from_bytes(&bytes) {
            prop_assert_eq!(other.to_bytes(), bytes);
        }
    }

    #[test]
    fn damaged_text_is_refused_or_is_an_opinion_that_can_be_stored(
        opinion in any_opinion(),
        damage in Damage::any(),
    ) {
        let bytes = damage.applied_to(opinion.to_string().as_bytes());
        if let Ok(other) = String::from_utf8_lossy(&bytes).parse::<Opinion>() {
            prop_assert_eq!(Opinion::from_bytes(&other.to_bytes())?, other);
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

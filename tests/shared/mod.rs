//! What the property tests of both suites share.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

/// The same cases on every run. `PROPTEST_RNG_SEED` picks others.
pub fn seeded_cases(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// One way in which a stored value may be damaged, and the place where it happens.
#[derive(Clone, Debug)]
pub enum Damage {
    Truncate(Index),
    Remove(Index),
    Overwrite(Index, u8),
    Repeat(Index, usize),
}

impl Damage {
    pub fn any() -> impl Strategy<Value = Self> {
        let byte = prop_oneof![any::<u8>(), b'0'..=b'9'];
        prop_oneof![
            1 => any::<Index>().prop_map(Self::Truncate),
            1 => any::<Index>().prop_map(Self::Remove),
            2 => (any::<Index>(), byte).prop_map(|(at, byte)| Self::Overwrite(at, byte)),
            1 => (any::<Index>(), 1..12usize).prop_map(|(at, times)| Self::Repeat(at, times)),
        ]
    }

    pub fn applied_to(&self, intact: &[u8]) -> Vec<u8> {
        let (mut bytes, length) = (intact.to_vec(), intact.len());
        match *self {
            Self::Truncate(at) => bytes.truncate(at.index(length)),
            Self::Remove(at) => drop(bytes.remove(at.index(length))),
            Self::Overwrite(at, byte) => bytes[at.index(length)] = byte,
            Self::Repeat(at, times) => {
                let at = at.index(length);
                bytes.splice(at..at, vec![intact[at]; times]);
            }
        }
        bytes
    }
}

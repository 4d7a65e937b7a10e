//! Randomness, passed in so that a seed repeats a whole simulation.

use std::sync::Arc;

use parking_lot::Mutex;

/// Has no vowels, nor digits that pass for them, so that a generated name spells no word.
const NAME_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
/// Leaves room for the suffix in a DNS label.
const LONGEST_PREFIX: usize = 63 - SUFFIX_LENGTH;

/// A source of identifiers, not of secrets. Clones draw from the same sequence.
#[derive(Clone, Debug)]
pub struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    pub fn from_os() -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self::seeded(high ^ low)
    }

    pub fn seeded(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    pub fn u64(&self) -> u64 {
        self.0.lock().u64(..)
    }

    /// A version 4 UUID, as `metadata.uid` holds.
    pub fn uid(&self) -> String {
        let bytes = self.0.lock().u128(..).to_le_bytes();
        uuid::Builder::from_random_bytes(bytes).into_uuid().to_string()
    }

    /// The name for an object whose `metadata.generateName` is `prefix`.
    pub fn generate_name(&self, prefix: &str) -> String {
        prefix.chars().take(LONGEST_PREFIX).collect::<String>() + &self.name_suffix()
    }

    pub fn name_suffix(&self) -> String {
        let mut source = self.0.lock();
        (0..SUFFIX_LENGTH).map(|_| char::from(NAME_ALPHABET[source.usize(..NAME_ALPHABET.len())])).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_repeats_its_sequence_and_clones_continue_it() {
        let (one, other) = (Random::seeded(7), Random::seeded(7));
        assert_eq!(one.uid(), other.uid());
        assert_ne!(one.clone().uid(), one.uid());
    }

    #[test]
    fn a_generated_name_fits_a_dns_label() {
        assert_eq!(Random::seeded(1).generate_name(&"a".repeat(100)).len(), 63);
    }
}

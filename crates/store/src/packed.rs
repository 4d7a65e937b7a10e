//! An object's bytes, kept as their difference from those of a similar object.
//!
//! The pods of one workload are nearly the same, and so are their Events. The first of a family is kept whole, as the
//! model, and is the dictionary with which the others are compressed.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Weak};

use lz4_flex::block;
use parking_lot::Mutex;

use crate::Key;

const FAMILIES: usize = 4096;
/// LZ4 looks no further back than this.
const LARGEST: usize = 60 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Packed {
    model: Arc<Box<[u8]>>,
    /// Empty for the model itself.
    difference: Box<[u8]>,
    length: usize,
}

/// Each family's model, in the slot of its hash. A model lives as long as some object needs it.
pub(crate) struct Models(Mutex<Vec<Weak<Box<[u8]>>>>);

impl Default for Models {
    fn default() -> Models {
        Models(Mutex::new(std::iter::repeat_with(Weak::new).take(FAMILIES).collect()))
    }
}

impl Models {
    pub fn pack(&self, key: &Key, bytes: &[u8]) -> Packed {
        let stem = key.name().rsplit_once('-').map_or("", |(stem, _)| stem);
        let slot =
            BuildHasherDefault::<DefaultHasher>::default().hash_one((key.collection(), stem)) as usize % FAMILIES;
        let model = self.0.lock()[slot].upgrade();
        // A pod grows when it gets a status, and the fuller one is the better model.
        let model = model.filter(|model| bytes.len() <= LARGEST.min(model.len() + model.len() / 8));
        let packed = model.map(|model| {
            let difference = block::compress_with_dict(bytes, &model)[..].into();
            Packed { model, difference, length: bytes.len() }
        });
        packed.filter(|packed| packed.difference.len() < bytes.len() / 2).unwrap_or_else(|| {
            let whole = Packed::whole(bytes);
            if bytes.len() <= LARGEST {
                self.0.lock()[slot] = Arc::downgrade(&whole.model);
            }
            whole
        })
    }
}

impl Packed {
    pub fn whole(bytes: &[u8]) -> Packed {
        Packed { model: Arc::new(bytes.into()), difference: Box::default(), length: bytes.len() }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// The memory that is its own.
    pub fn weight(&self) -> usize {
        if self.difference.is_empty() { self.length } else { self.difference.len() }
    }

    pub fn unpack_onto(&self, out: &mut Vec<u8>) {
        if self.difference.is_empty() {
            return out.extend_from_slice(&self.model);
        }
        let start = out.len();
        out.resize(start + self.length, 0);
        block::decompress_into_with_dict(&self.difference, &mut out[start..], &self.model).expect("we packed it");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_as_they_were_and_siblings_take_little_room() {
        let (models, random) = (Models::default(), &mut fastrand::Rng::with_seed(1));
        let mut text = |length| Vec::from_iter(std::iter::repeat_with(|| random.alphanumeric() as u8).take(length));
        for length in [0, 1, 3, 20, 900, 9000, LARGEST - 20, LARGEST + 1, 500] {
            let (head, tail) = (text(length / 2), text(length - length / 2));
            let mut family = Vec::new();
            for sibling in 0..3 {
                let bytes = [&head[..], &text(length.min(10)), &tail].concat();
                let packed = family.push_mut(models.pack(&Key::new("pods", "a", &format!("web-{sibling}")), &bytes));
                let mut out = b"before".to_vec();
                packed.unpack_onto(&mut out);
                assert_eq!(out, [b"before", &bytes[..]].concat(), "{length}");
                if sibling > 0 && (500..LARGEST).contains(&length) {
                    assert!(packed.weight() < length / 3, "{length} takes {}", packed.weight());
                }
            }
        }
    }
}

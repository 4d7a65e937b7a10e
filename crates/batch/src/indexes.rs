//! A set of a Job's indexes, as in `0,1,3-9`. It takes room for each run, and not for each index.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The runs are in order, and no two touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Indexes(Vec<Range<usize>>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum IndexesError {
    #[error("{0:?} is not an index")]
    NotANumber(String),
    #[error("indexes must increase, but {1} follows {0}")]
    OutOfOrder(usize, usize),
}

impl Indexes {
    pub fn len(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn last(&self) -> Option<usize> {
        self.0.last().map(|run| run.end - 1)
    }

    pub fn contains(&self, index: usize) -> bool {
        self.0.get(self.0.partition_point(|run| run.end <= index)).is_some_and(|run| run.contains(&index))
    }

    pub fn insert(&mut self, index: usize) {
        self.add(index..index + 1);
    }

    pub fn union(&self, other: &Self) -> Self {
        let (mut runs, mut union) = ([&self.0[..], &other.0].concat(), Self::default());
        runs.sort_by_key(|run| run.start);
        runs.into_iter().for_each(|run| union.add(run));
        union
    }

    /// How many indexes are in both.
    pub fn overlap(&self, other: &Self) -> usize {
        self.len() + other.len() - self.union(other).len()
    }

    pub fn keep_below(&mut self, end: usize) {
        self.0.retain(|run| run.start < end);
        self.0.iter_mut().for_each(|run| run.end = run.end.min(end));
    }

    /// The indexes from 0 up to `end` that it lacks, lowest first.
    pub fn missing_below(&self, end: usize) -> impl Iterator<Item = usize> {
        let gap_starts = [0].into_iter().chain(self.0.iter().map(|run| run.end));
        let gap_ends = self.0.iter().map(|run| run.start).chain([end]);
        gap_starts.zip(gap_ends).flat_map(move |(from, to)| from..to.min(end))
    }

    fn add(&mut self, new: Range<usize>) {
        let touched =
            self.0.partition_point(|run| run.end < new.start)..self.0.partition_point(|run| run.start <= new.end);
        let joined =
            self.0[touched.clone()].iter().fold(new, |all, run| all.start.min(run.start)..all.end.max(run.end));
        self.0.splice(touched, [joined]);
    }
}

impl FromStr for Indexes {
    type Err = IndexesError;

    fn from_str(text: &str) -> Result<Self, IndexesError> {
        let (mut indexes, mut previous) = (Self::default(), None);
        let mut next = |digits: &str| {
            let index = digits.parse::<u32>().map_err(|_| IndexesError::NotANumber(digits.to_owned()))? as usize;
            match previous.replace(index) {
                Some(previous) if previous >= index => Err(IndexesError::OutOfOrder(previous, index)),
                _ => Ok(index),
            }
        };
        for run in text.split(',').filter(|_| !text.is_empty()) {
            let (first, last) = match run.split_once('-') {
                Some((first, last)) => (next(first)?, next(last)?),
                None => next(run).map(|only| (only, only))?,
            };
            indexes.add(first..last + 1);
        }
        Ok(indexes)
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |run: &Range<usize>| match run.len() {
            1 => run.start.to_string(),
            2 => format!("{},{}", run.start, run.end - 1),
            _ => format!("{}-{}", run.start, run.end - 1),
        };
        f.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join(","))
    }
}

impl Serialize for Indexes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Anyone with the right may write a status, and a list that is garbled there must not hide the whole Job.
impl<'de> Deserialize<'de> for Indexes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(String::deserialize(deserializer)?.parse().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_join_when_the_gap_between_them_is_filled() {
        let mut indexes: Indexes = "0-1,3,6-8".parse().unwrap();
        assert_eq!(
            (indexes.to_string(), Vec::from_iter(indexes.missing_below(10))),
            ("0,1,3,6-8".into(), vec![2, 4, 5, 9])
        );
        [2, 7].into_iter().for_each(|index| indexes.insert(index));
        assert_eq!((indexes.to_string(), indexes.overlap(&"3-6".parse().unwrap())), ("0-3,6-8".into(), 2));
    }

    #[test]
    fn indexes_must_be_numbers_that_increase() {
        assert!(["3,1", "1-1", "a", "1,", "-1", "1-2-3"].iter().all(|text| text.parse::<Indexes>().is_err()));
    }
}

//! Amounts of a resource, such as `250m` of a CPU or `1.5Gi` of memory.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::iter::Sum;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NANOS_PER_UNIT: i128 = 1_000_000_000;
/// Each is a thousand times the one before, from 10^-9.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Each is 1024 times the one before.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const LARGEST: i128 = i64::MAX as i128 * NANOS_PER_UNIT;

/// An exact amount. As in the API, what is finer than 10^-9 rounds up, and what is past 2^63 - 1 is capped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

/// A quantity prints in the family of suffixes that it was written in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QuantityError {
    #[error("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")]
    Malformed,
    #[error("unable to parse quantity's suffix")]
    Suffix,
}

impl Quantity {
    pub fn from_units(units: i64) -> Self {
        Self { nanos: i128::from(units) * NANOS_PER_UNIT, notation: Notation::Decimal }
    }

    pub fn from_milli(milli: i64) -> Self {
        Self { nanos: i128::from(milli) * 1_000_000, notation: Notation::Decimal }
    }

    /// Whole units, such as bytes, rounded away from zero.
    pub fn units(self) -> i64 {
        self.count_of(NANOS_PER_UNIT)
    }

    /// Thousandths, such as millicores, rounded away from zero.
    pub fn milli(self) -> i64 {
        self.count_of(1_000_000)
    }

    /// The same amount, rounded away from zero to a thousandth, as resource lists are stored.
    pub fn rounded_to_milli(self) -> Self {
        let milli = self.nanos / 1_000_000 + (self.nanos % 1_000_000).signum();
        Self { nanos: milli * 1_000_000, ..self }
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    fn count_of(self, nanos: i128) -> i64 {
        let count = self.nanos / nanos + (self.nanos % nanos).signum();
        count.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(QuantityError::Malformed);
        }
        let (notation, power_of_ten, factor) = parse_suffix(suffix)?;
        let digits = multiply(whole.bytes().chain(fraction.bytes()), factor);
        let nanos = shift(&digits, power_of_ten + 9 - fraction.len() as i64);
        Ok(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, notation })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
}

/// What a suffix multiplies by, as a power of ten and a further factor.
fn parse_suffix(suffix: &str) -> Result<(Notation, i64, u64), QuantityError> {
    if let Some(step) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Ok((Notation::Decimal, step as i64 * 3 - 9, 1));
    }
    if let Some(step) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Ok((Notation::Binary, 0, 1 << (10 * step)));
    }
    match suffix.strip_prefix(['e', 'E']).and_then(|power| power.parse::<i32>().ok()) {
        Some(power) => Ok((Notation::Exponent, power.into(), 1)),
        None if suffix.chars().all(|c| "eEinumkKMGTP+-0123456789".contains(c)) => Err(QuantityError::Suffix),
        None => Err(QuantityError::Malformed),
    }
}

/// Long multiplication, since a number may have any number of digits. The result's lowest digit is first.
fn multiply(number: impl DoubleEndedIterator<Item = u8>, factor: u64) -> Vec<u8> {
    let mut number = number.rev();
    let (mut digits, mut carry) = (Vec::new(), 0);
    while let Some(digit) = number.next().or((carry > 0).then_some(b'0')) {
        carry += u64::from(digit - b'0') * factor;
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
    digits
}

/// The value of `digits` times 10^`power`, rounded up and capped.
fn shift(digits: &[u8], power: i64) -> i128 {
    let (dropped, kept) = digits.split_at(digits.len().min((-power).max(0) as usize));
    let zeros = std::iter::repeat_n(&0, power.clamp(0, 40) as usize);
    let value = kept.iter().rev().chain(zeros).fold(0, |value, digit| LARGEST.min(value * 10 + i128::from(*digit)));
    LARGEST.min(value + i128::from(dropped.iter().any(|digit| *digit != 0)))
}

/// The canonical form: no fraction, and the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        let units = self.nanos / NANOS_PER_UNIT;
        if self.notation == Notation::Binary && self.nanos % NANOS_PER_UNIT == 0 && units.abs() >= 1024 {
            let (number, step) = divide_out(units, 1024, BINARY_SUFFIXES.len());
            return write!(f, "{number}{}", BINARY_SUFFIXES[step]);
        }
        let (number, step) = divide_out(self.nanos, 1000, DECIMAL_SUFFIXES.len());
        match step as i32 * 3 - 9 {
            power if self.notation == Notation::Exponent && power != 0 => write!(f, "{number}e{power}"),
            _ => write!(f, "{number}{}", DECIMAL_SUFFIXES[step]),
        }
    }
}

fn divide_out(mut number: i128, base: i128, suffixes: usize) -> (i128, usize) {
    let mut step = 0;
    while number % base == 0 && step + 1 < suffixes {
        number /= base;
        step += 1;
    }
    (number, step)
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let notation = if self.is_zero() { other.notation } else { self.notation };
        Self { nanos: self.nanos.saturating_add(other.nanos), notation }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { nanos: self.nanos.saturating_sub(other.nanos), ..self }
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(quantities: I) -> Self {
        quantities.fold(Self::default(), Add::add)
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.nanos.hash(hasher);
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            number => number.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn quantities_print_in_canonical_form() {
        let forms = "1000m=1 1.5=1500m 1.5Gi=1536Mi 1024Mi=1Gi 0.5Ki=512 1000Ki=1000Ki 1e3=1e3 12e2=1200 1e-3=1e-3 \
            100000=100k 1024=1024 0Gi=0 0.001Ki=1024m 1.1Ki=1126400m .5=500m -1.50Mi=-1536Ki 0.0000000001=1n \
            100Ei=9223372036854775807 1e2147483647=9223372036854775807 1e-2147483648=1e-9";
        for (written, canonical) in forms.split_whitespace().filter_map(|pair| pair.split_once('=')) {
            assert_eq!(quantity(written).to_string(), canonical, "{written}");
        }
    }

    #[test]
    fn bad_quantities_are_refused() {
        assert_eq!("1K".parse::<Quantity>(), Err(QuantityError::Suffix));
        for text in ["", "abc", "1 ", "1.2.3", "é"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::Malformed), "{text}");
        }
    }

    #[test]
    fn arithmetic_crosses_notations() {
        assert_eq!(quantity("1Ki") + quantity("500m"), quantity("1024.5"));
        assert!(quantity("1G") < quantity("1Gi"));
        assert_eq!((quantity("1100u").milli(), quantity("1100u").units()), (2, 1));
    }
}

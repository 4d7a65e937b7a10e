//! The formats that a schema may give a string.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use regex::Regex;
use skiff_model::names;

use super::broken;

macro_rules! fits {
    ($text:expr, $pattern:expr) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| super::pattern::compile(&format!("^(?:{})$", $pattern)).expect("it is well formed"));
        PATTERN.is_match($text)
    }};
}

/// A format that we don't know allows anything, as in Kubernetes.
pub fn allows(format: &str, text: &str) -> bool {
    test(format).is_none_or(|test| test(text))
}

pub fn is_known(format: &str) -> bool {
    format == "password" || test(format).is_some()
}

fn test(format: &str) -> Option<fn(&str) -> bool> {
    Some(match format.replace('-', "").as_str() {
        "bsonobjectid" => |text| fits!(text, "[[:xdigit:]]{24}"),
        "byte" => |text| BASE64_STANDARD.decode(text).is_ok(),
        "cidr" => |text| text.parse::<ipnet::IpNet>().is_ok(),
        "creditcard" => is_card_number,
        "date" => is_date,
        "datetime" => |text| {
            let is_time = |time| fits!(time, r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?([zZ]|[+-]\d\d:\d\d)");
            text.split_once(['T', 't']).is_some_and(|(date, time)| is_date(date) && is_time(time))
        },
        "duration" => |text| nanoseconds(text).is_some(),
        "email" => |text| fits!(text, r"([^<>@]*<)?[^\s<>@]+@[^\s<>@]+>?"),
        "hexcolor" => |text| fits!(text, "#?([[:xdigit:]]{3}){1,2}"),
        "hostname" => |text| {
            let is_label = |label: &str| {
                let is_plain = label.chars().all(|c| c.is_alphanumeric() || c == '-');
                is_plain && (1..=63).contains(&label.len()) && label.trim_matches('-') == label
            };
            text.len() <= 255 && text.split('.').all(is_label)
        },
        "ipv4" => |text| text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
        "isbn" => |text| is_isbn_10(text) || is_isbn_13(text),
        "isbn10" => is_isbn_10,
        "isbn13" => is_isbn_13,
        "k8slongname" => |text| names::dns_subdomain(text).is_empty(),
        "k8sshortname" => |text| names::dns_label(text).is_empty(),
        "mac" => {
            |text| fits!(text, r"[[:xdigit:]]{2}([:-][[:xdigit:]]{2}){5,19}|[[:xdigit:]]{4}(\.[[:xdigit:]]{4}){2,9}")
        }
        "rgbcolor" => |text| {
            let parts = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')')).unwrap_or_default();
            parts.split(',').map(|part| part.trim().parse::<u8>().is_ok()).eq([true; 3])
        },
        "ssn" => |text| fits!(text, r"\d{3}[- ]\d{2}[- ]\d{4}"),
        "uri" => |text| url(text).is_some(),
        "uuid" => |text| is_uuid(text, None),
        "uuid3" => |text| is_uuid(text, Some(b'3')),
        "uuid4" => |text| is_uuid(text, Some(b'4')),
        "uuid5" => |text| is_uuid(text, Some(b'5')),
        _ => return None,
    })
}

/// Reads a duration such as `1h30m` or `2 days`.
pub fn nanoseconds(text: &str) -> Option<i64> {
    let (sign, mut rest) = text.strip_prefix('-').map_or((1.0, text.trim_start_matches('+')), |rest| (-1.0, rest));
    if rest.is_empty() || rest == "0" {
        return rest.parse().ok();
    }
    let mut total = 0.0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (unit, tail) = tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1.0,
            "us" | "µs" => 1e3,
            "ms" => 1e6,
            "s" | "sec" | "second" | "seconds" => 1e9,
            "m" | "min" | "minute" | "minutes" => 60e9,
            "h" | "hr" | "hour" | "hours" => 3600e9,
            "d" | "day" | "days" => 86_400e9,
            "w" | "wk" | "week" | "weeks" => 604_800e9,
            _ => return None,
        };
        total += number.trim().parse::<f64>().ok()? * unit;
        rest = tail;
    }
    Some((sign * total) as i64)
}

/// An absolute URL or an absolute path.
pub fn url(text: &str) -> Option<Uri> {
    text.replace(' ', "%20").parse().ok().filter(|url: &Uri| url.scheme().is_some() || text.starts_with('/'))
}

pub fn dns_1035_label(name: &str) -> Vec<String> {
    let rule = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic \
        character, and end with an alphanumeric character (e.g. 'my-name',  or 'abc-123', regex used for validation \
        is '[a-z]([-a-z0-9]*[a-z0-9])?')";
    broken([
        (name.len() <= 63, "must be no more than 63 characters"),
        (fits!(name, "[a-z]([-a-z0-9]*[a-z0-9])?"), rule),
    ])
}

fn is_date(text: &str) -> bool {
    fits!(text, r"\d{4}-\d\d-\d\d") && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_uuid(text: &str, version: Option<u8>) -> bool {
    fits!(text, "[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}")
        && version.is_none_or(|version| text.bytes().filter(|&sign| sign != b'-').nth(12) == Some(version))
}

fn is_card_number(text: &str) -> bool {
    has_checksum(text, 13..=16, 10, |place, digit| if place % 2 == 1 { digit * 2 % 10 + digit / 5 } else { digit })
}

fn is_isbn_10(text: &str) -> bool {
    has_checksum(text, 10..=10, 11, |place, digit| (place + 1) * digit)
}

fn is_isbn_13(text: &str) -> bool {
    has_checksum(text, 13..=13, 10, |place, digit| (1 + place % 2 * 2) * digit)
}

/// Whether the digits, weighed by their place from the right, add up to a multiple of `modulus`.
fn has_checksum(text: &str, length: std::ops::RangeInclusive<usize>, modulus: u32, weigh: fn(u32, u32) -> u32) -> bool {
    let digit = |sign: char| if sign == 'X' && modulus == 11 { Some(10) } else { sign.to_digit(10) };
    let digits: Option<Vec<_>> = text.chars().rev().filter(|sign| !" -".contains(*sign)).map(digit).collect();
    let sum = |digits: Vec<u32>| (0..).zip(digits).map(|(place, digit)| weigh(place, digit)).sum::<u32>();
    digits.filter(|digits| length.contains(&digits.len())).is_some_and(|digits| sum(digits).is_multiple_of(modulus))
}

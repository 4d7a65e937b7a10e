//! What a user may have meant by a word that names nothing.

/// The first of those that are spelled most like it.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |other: &str| 1.0 - strsim::jaro_winkler(&word.to_lowercase(), &other.to_lowercase());
    known.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))
}

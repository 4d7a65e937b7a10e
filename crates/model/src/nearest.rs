//! What a user may have meant by a word that names nothing.

/// The first of those that are spelled most like it.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest_few(word, known, 1).pop()
}

/// Up to `most` of them, the likeliest first.
pub fn nearest_few<'a>(word: &str, known: impl IntoIterator<Item = &'a str>, most: usize) -> Vec<&'a str> {
    let distance = |other: &str| 1.0 - strsim::jaro_winkler(&word.to_lowercase(), &other.to_lowercase());
    let mut known: Vec<_> = known.into_iter().map(|other| (distance(other), other)).collect();
    known.sort_by(|a, b| a.0.total_cmp(&b.0));
    known.into_iter().take(most).map(|(_, other)| other).collect()
}

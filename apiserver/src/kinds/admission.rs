//! admission

pub fn kinds() -> Vec<super::Kind> {
    Vec::new()
}

//! Admission.

#[derive(Default)]
pub struct Admission;

//! PriorityClass.

use super::Kind;

pub fn kind() -> Kind {
    Kind::builtin("scheduling.k8s.io", "PriorityClass", "priorityclasses")
}

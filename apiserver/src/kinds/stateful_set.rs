//! StatefulSet.

use super::Kind;

pub fn kind() -> Kind {
    Kind::builtin("apps", "StatefulSet", "statefulsets")
}

//! PodTemplate.

use super::Kind;

pub fn kind() -> Kind {
    Kind::builtin("", "PodTemplate", "podtemplates")
}

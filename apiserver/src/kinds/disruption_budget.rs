//! PodDisruptionBudget.

use super::Kind;

pub fn kind() -> Kind {
    Kind::builtin("policy", "PodDisruptionBudget", "poddisruptionbudgets")
}

//! A PodDisruptionBudget.

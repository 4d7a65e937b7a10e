//! Persistent volumes, claims and classes.

//! The container runtime: a CRI client, and a simulation behind the same interface.

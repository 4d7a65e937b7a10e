//! Picks a node for each pod.

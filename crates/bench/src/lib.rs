//! Runs the same work against skiff and against any other cluster.

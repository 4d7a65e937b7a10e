//! Clusters on one machine: namespaces, processes and images.

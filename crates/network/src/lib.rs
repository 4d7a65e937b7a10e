//! A node's network: CNI configuration and routes.

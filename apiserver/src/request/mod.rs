//! Reading a request: its path, its query and its body.

pub mod body;
mod query;
mod selection;
mod target;

pub use query::Query;
pub use selection::selection;
pub use target::{Route, Target};

//! Reading a request: its path, its query and its body.

mod address;
pub mod body;
mod leftovers;
mod query;
mod selection;
mod target;

pub use address::Address;
pub use leftovers::read_leftovers;
pub use query::Query;
pub use selection::{selected_name, selection};
pub use target::{Route, Target};

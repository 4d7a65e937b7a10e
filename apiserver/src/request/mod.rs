//! Reading a request: its path, its query and its body.

mod address;
pub mod body;
mod query;
mod selection;
mod target;

pub use address::Address;
pub use query::Query;
pub use selection::{selected_name, selection};
pub use target::{Route, Target};

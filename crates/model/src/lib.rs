//! What objects mean: quantities, selectors, conditions and pod predicates.

mod clock;
pub mod names;
mod quantity;
mod random;
mod selector;
pub mod support;

pub use clock::Clock;
pub use jiff::Timestamp;
pub use quantity::{Quantity, QuantityError};
pub use random::Random;
pub use selector::{LabelSelector, Labels, Operator, Requirement, SelectorError};

//! What objects mean: quantities, selectors, conditions and pod predicates.

//! Objects with revisions: durable writes, reads from memory, and watches.

//! The API as a client sees it, called without a socket.

mod bad_input;
mod catalogue;
mod client;
mod deletion;
mod formats;
mod reads;
mod writes;

//! The API as a client sees it, called without a socket.

mod access;
mod bad_input;
mod catalogue;
mod client;
mod deletion;
mod disruption;
mod formats;
mod pods;
mod reads;
mod scheduling;
mod services;
mod storage;
mod workloads;
mod writes;

//! The API as a client sees it, called without a socket.

mod access;
mod admission;
mod aggregation;
mod bad_input;
mod catalogue;
mod client;
mod custom;
mod deletion;
mod disruption;
mod flow_control;
mod formats;
mod identities;
mod pods;
mod reads;
mod rules;
mod scheduling;
mod services;
mod storage;
mod workloads;
mod writes;

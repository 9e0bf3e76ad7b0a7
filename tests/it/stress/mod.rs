//! Hostile clients, peers and conditions. The `fixture` program runs under a cap on its memory, and
//! must refuse what is too much and then serve the next request.
#![cfg(target_os = "linux")]

// Helpers.
mod program;

// Tests.
mod accounting;
mod children;
mod clients;
mod connections;
mod fairness;
mod files;
mod own_network;
mod peers;
mod requests;
mod results;
mod secrets;
mod stored;

use program::{Program, capped_command};

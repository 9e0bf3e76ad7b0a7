//! Authentication, access rules, rate limits and the audit log.

mod audit;
mod common;
mod cors;
mod internal;
mod issuer;
mod jwt;
mod matrix;
mod rate_limit;
mod resources;
mod rules;
mod sign_in;

//! One program for many people: who approves, whose session and login is used, how they sign in,
//! and what a reload and the audit do.

// Helpers.
mod crm;
mod gateway;

// Tests.
mod approvals;
mod approvals_audited;
mod approvals_in_code;
mod approvals_kept;
mod approvals_waiting;
mod audit;
mod console;
mod grants;
mod headers;
mod headers_missing;
mod issuers;
mod login_steps;
mod logins;
mod logins_kept;
mod logins_on_replicas;
mod operators;
mod page;
mod reload;
mod scripts;
mod sessions;
mod version_2;
mod warnings;

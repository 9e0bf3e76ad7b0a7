//! The exit statuses of the program.

pub(super) const SUCCESS: i32 = 0;
pub(super) const FAILURE: i32 = 1;

/// The conventional status of a program that was interrupted: 128 plus the number of SIGINT.
pub(super) const INTERRUPTED: i32 = 130;

//! The exit statuses of the program.

/// By custom, the status of a program that was interrupted.
pub(super) const INTERRUPTED: i32 = 130;

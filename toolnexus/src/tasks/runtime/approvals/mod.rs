//! Approvals that someone other than a task's caller must decide.
//!
//! An approval is a question in its task's log like any other, and a decision is an answer, so the
//! task's compare-and-swap makes the first decision the only one. What this module adds is a way
//! to find the task, since an approver may not read it: an [`Index`] in the store's values.
//!
//! The index is written before the task begins to wait, and is never trusted. Each entry is checked
//! against its task before it is shown or decided, so a crash between the two writes leaves only an
//! entry that nobody sees.

mod decide;
mod index;
mod listing;
#[cfg(feature = "client")]
mod notices;

pub(crate) use decide::Undecided;
pub(crate) use index::Index;
#[cfg(feature = "client")]
pub(crate) use notices::Notice;

//! A task as it is stored: a versioned record, and the log of the events that changed it.

mod chunks;
mod delivery;
mod heap_size;
mod record;
mod stream;
mod waiting;

pub(crate) use chunks::Pieces;
pub use delivery::Delivery;
pub(crate) use record::{Change, Ending};
pub use record::{Event, TaskRecord};
pub(crate) use waiting::{Signals, Stop, Waiting};

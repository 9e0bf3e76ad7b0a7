//! A task as it is stored: a versioned record, and the log of the events that changed it.

mod chunks;
mod delivery;
mod event;
mod heap_size;
mod message_key;
mod outline;
mod record;
mod stream;
mod waiting;

pub(crate) use chunks::Pieces;
pub use delivery::Delivery;
pub use event::Event;
pub(crate) use event::{Change, DirectResponse, NewStatus, UpdateMetadata, update_metadata};
pub use record::TaskRecord;
pub(crate) use waiting::{Decision, Signals, Stop, Waiting, Watch};

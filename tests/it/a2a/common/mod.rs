//! The agents, clients and mock servers that the A2A tests share.

pub(super) mod agents;
pub(super) mod card_host;
pub(super) mod client;
pub(super) mod codes;
pub(super) mod events;
pub(super) mod mock_peer;
pub(super) mod receiver;

//! Lets a type hold a value whose type is defined in a later folder, which it may not import.
//!
//! An earlier folder normally reaches a later one through a trait with methods. That cannot work
//! where the value has to come out again as itself. An agent that is called as a tool, for example,
//! is given only a `Context`, and needs the concrete `Toolkit` that calls it.
//!
//! The earlier folder then declares an empty marker type and a field of its [`Carried::Value`]. The
//! later folder implements [`Carried`] for the marker. The compiler checks the type at both ends,
//! so there is no downcast that could fail. Each such value is listed in `docs/architecture.md`,
//! and the layering test fails if one is not.

use std::borrow::Borrow;
use std::sync::Arc;

/// Implemented for a marker type, to name the type of the value that the marker stands for.
pub(crate) trait Carried {
    type Value: Clone + Send + Sync;
}

/// A shared value of the type that `M` stands for, behind a trait object.
///
/// Most carried values lead back to the type that carries them. In such a circle of types the
/// compiler proves again for each future that it is `Send`, which would take a third of the time
/// that it needs to check this crate. A trait object ends the proof.
pub(crate) struct Carry<M: Carried>(Arc<dyn Borrow<M::Value> + Send + Sync>);

impl<M: Carried<Value: 'static>> Carry<M> {
    pub(crate) fn new(value: M::Value) -> Self {
        Self(Arc::new(value))
    }
}

impl<M: Carried> Clone for Carry<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Carried> std::ops::Deref for Carry<M> {
    type Target = M::Value;

    fn deref(&self) -> &M::Value {
        (*self.0).borrow()
    }
}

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

/// Implemented for a marker type, to name the type of the value that the marker stands for.
pub(crate) trait Carried {
    type Value: Clone + Send + Sync;
}

//! Converts other errors to a [`ToolError`], and finds out how much of each is meant for a caller.
//!
//! An error that was made for a caller may pass through `anyhow` or an enum of the program's on its
//! way out of a tool. It is then looked for at the end of the chain of sources. `anyhow` hides the
//! type of its outermost error, but not of that one's source. So a `ToolError` within it has an
//! [`Origin`] as its source.

use std::any::type_name;
use std::borrow::Cow;
use std::error::Error;

use super::error::{Cause, Exposure};
use super::{ErrorKind, ToolError, Unanswered};
use crate::support::budget::Exhausted;
use crate::support::error::PublicMessage;
use crate::support::messages::join_causes;

/// The kind of an error, and how much of it is for the caller.
#[derive(Debug, thiserror::Error)]
#[error("raised by toolnexus")]
struct Origin {
    kind: ErrorKind,
    exposure: Exposure,
}

impl Origin {
    /// Returns the origin of an error of this crate's that is worded for a caller.
    fn of_own(error: &(dyn Error + 'static)) -> Option<Self> {
        let is_limit = error.is::<Exhausted>();
        #[cfg(feature = "client")]
        let is_limit = is_limit || error.is::<crate::support::net::client::ReadError>();

        let kind = match error.downcast_ref() {
            Some(Unanswered::Declined { .. }) => ErrorKind::Declined,
            Some(Unanswered::Expired { .. }) => ErrorKind::Expired,
            Some(_) => ErrorKind::Failed,
            None if is_limit => ErrorKind::Failed,
            None => return None,
        };
        Some(Self {
            kind,
            exposure: Exposure::Whole,
        })
    }
}

impl<E: Into<Cause>> From<E> for ToolError {
    fn from(error: E) -> Self {
        let cause = error.into();
        if let Some(public) = PublicMessage::of(&*cause) {
            tracing::warn!("{}", public.hidden_text(&*cause));
            return Self::new(public.to_string()).caused_by(cause);
        }

        let first: &(dyn Error + 'static) = &*cause;
        let mut chain: Vec<_> = std::iter::successors(Some(first), |&it| it.source()).collect();
        let origin = chain.pop_if(|last| last.is::<Origin>());
        let origin = origin.and_then(|origin| origin.downcast_ref::<Origin>());
        let own = chain.last().and_then(|last| Origin::of_own(*last));
        let origin = origin.or(own.as_ref());

        let exposure = match (origin.map(|origin| &origin.exposure), &chain[..]) {
            // What a wrapper has added is for the log.
            (Some(Exposure::Whole), [_, .., made]) => Exposure::Only(made.to_string()),
            (Some(exposure), _) => exposure.clone(),
            (None, _) if is_text::<E>() => Exposure::Whole,
            (None, _) => Exposure::Nothing,
        };
        let kind = origin.map_or(ErrorKind::Failed, |origin| origin.kind);
        let message = join_causes(chain);
        Self::of(kind, message).exposing(exposure).caused_by(cause)
    }
}

/// Whether `E` is a string. A `TypeId` cannot tell, since `E` may borrow.
fn is_text<E>() -> bool {
    let strings = [
        type_name::<&str>(),
        type_name::<String>(),
        type_name::<Cow<'_, str>>(),
    ];
    strings.contains(&type_name::<E>())
}

impl ToolError {
    /// Converts the error that a tool or a handler has returned. Since its type is known here, this
    /// also finds an [`Unanswered`] that is the outermost error of `anyhow`.
    pub(crate) fn returned<E: Into<Self> + 'static>(error: E) -> Self {
        #[cfg(feature = "anyhow")]
        if let Some(unanswered) = unanswered_in_anyhow(&error) {
            return unanswered.clone().into();
        }
        error.into()
    }
}

/// Returns the [`Unanswered`] in `error`, if that is an `anyhow::Error` with nothing else in it.
#[cfg(feature = "anyhow")]
fn unanswered_in_anyhow(error: &dyn std::any::Any) -> Option<&Unanswered> {
    let error: &anyhow::Error = error.downcast_ref()?;
    if error.source().is_some() {
        return None;
    }
    error.downcast_ref()
}

/// Wraps the error so that `downcast_ref::<ToolError>` finds it. If a tool returns the wrapper, the
/// message and the kind are kept.
#[cfg(feature = "anyhow")]
impl From<ToolError> for anyhow::Error {
    fn from(error: ToolError) -> Self {
        let origin = Origin {
            kind: error.kind(),
            exposure: error.exposure().clone(),
        };
        Self::new(origin).context(error)
    }
}

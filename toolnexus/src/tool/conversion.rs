//! Converts other errors to a [`ToolError`], and finds out how much of each is meant for a caller.
//!
//! An error that was made for a caller may pass through `anyhow` or an enum of the program's on its
//! way out of a tool. Such a wrapper hides its type, but not its source. So these errors name an
//! [`Origin`] as their source.

use std::any::type_name;
use std::borrow::Cow;
use std::error::Error;

use super::error::{Cause, Exposure};
use super::{ErrorKind, ToolError, Unanswered};
use crate::support::error::PublicMessage;
use crate::support::messages::join_causes;

/// The last source of an error that has a kind.
#[derive(Debug, thiserror::Error)]
#[error("raised by toolnexus")]
struct Origin {
    kind: ErrorKind,
    exposure: Exposure,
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

impl Error for Unanswered {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        const fn origin(kind: ErrorKind) -> Origin {
            Origin {
                kind,
                exposure: Exposure::Whole,
            }
        }
        static DECLINED: Origin = origin(ErrorKind::Declined);
        static EXPIRED: Origin = origin(ErrorKind::Expired);
        static FAILED: Origin = origin(ErrorKind::Failed);

        Some(match self {
            Self::Declined { .. } => &DECLINED,
            Self::Expired { .. } => &EXPIRED,
            Self::Pending | Self::Unusable(_) => &FAILED,
        })
    }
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

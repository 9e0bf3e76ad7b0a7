//! Values shared by all calls, found by their type.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

/// A tool parameter that receives the program's shared value of type `T`. It is not part of the
/// tool's input schema.
///
/// Provide the value with `serve!(state = …)` or
/// [`ToolkitBuilder::state`](crate::ToolkitBuilder::state). Start-up fails if the state of a tool
/// is missing.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use toolnexus::{State, tool};
///
/// /// Count one more visit.
/// #[tool]
/// async fn visit(visits: State<AtomicU64>) -> u64 {
///     visits.fetch_add(1, Ordering::Relaxed) + 1
/// }
/// ```
#[derive(Debug, Default)]
pub struct State<T>(pub Arc<T>);

impl<T> State<T> {
    /// Wraps a value, to call a tool directly in a test.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> std::ops::Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The program's shared values, at most one of each type.
#[derive(Default, Clone)]
pub(crate) struct StateMap(HashMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl StateMap {
    /// Stores `value`. Returns false if it has replaced another value of its type.
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: T) -> bool {
        self.0.insert(TypeId::of::<T>(), Arc::new(value)).is_none()
    }

    /// Returns the value that was stored as a `T`, or as an `Arc<T>` by a program that keeps a
    /// handle to it.
    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.get_exact::<T>()
            .or_else(|| self.get_exact::<Arc<T>>().map(Arc::unwrap_or_clone))
    }

    fn get_exact<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.0.get(&TypeId::of::<T>())?.clone().downcast().ok()
    }
}

//! Values shared by all calls, found by their type.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

/// A tool parameter that receives the program's value of type `T`. It is no part of the schema.
///
/// Give the value with `serve!(state = …)` or
/// [`ToolkitBuilder::state`](crate::ToolkitBuilder::state). A tool whose state is missing stops
/// start-up.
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

#[derive(Default, Clone)]
pub(crate) struct StateMap(HashMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl StateMap {
    /// Returns false if there was a value of this type already.
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: T) -> bool {
        self.0.insert(TypeId::of::<T>(), Arc::new(value)).is_none()
    }

    /// The value given as a `T`, or as an `Arc<T>` by a program that keeps a handle to it.
    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.exactly::<T>()
            .or_else(|| self.exactly::<Arc<T>>().map(Arc::unwrap_or_clone))
    }

    fn exactly<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.0.get(&TypeId::of::<T>())?.clone().downcast().ok()
    }
}

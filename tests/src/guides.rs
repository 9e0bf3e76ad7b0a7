//! Compiles and runs the Rust in the README and the guides, as doctests.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/reference/library.md")]
mod library {}

#[doc = include_str!("../../docs/reference/macros.md")]
mod macros {}

#[doc = include_str!("../../docs/reference/durable.md")]
mod durable {}

#[doc = include_str!("../../docs/reference/models.md")]
mod models {}

#[doc = include_str!("../../docs/reference/a2a.md")]
mod a2a {}

#[doc = include_str!("../../docs/reference/mcp.md")]
mod mcp {}

/// A step's body may borrow, and its undo may not.
///
/// ```compile_fail,E0373
/// async fn book(cx: toolnexus::Context, seat: String) -> Result<usize, toolnexus::ToolError> {
///     cx.step("book", async |_| Ok::<_, toolnexus::ToolError>(seat.len()))
///         .undo(|_: usize| std::future::ready(Ok::<_, toolnexus::ToolError>(drop(seat.len()))))
///         .await
/// }
/// ```
///
/// ```
/// async fn book(cx: toolnexus::Context, seat: String) -> Result<usize, toolnexus::ToolError> {
///     let own = seat.clone();
///     cx.step("book", async |_| Ok::<_, toolnexus::ToolError>(seat.len()))
///         .undo(move |_: usize| std::future::ready(Ok::<_, toolnexus::ToolError>(drop(own))))
///         .await
/// }
/// ```
mod undo_owns_what_it_uses {}

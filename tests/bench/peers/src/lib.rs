//! Each peer runs on tokio's single-threaded runtime, which is its fastest on one core.

use axum::serve::ListenerExt as _;

pub async fn serve(router: axum::Router) -> std::io::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, router.with_state(()).into_make_service()).await
}

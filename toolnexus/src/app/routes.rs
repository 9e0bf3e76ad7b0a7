//! The program's own routes and middleware, beside those of the protocols.

use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::Route;
use tower::{Layer, Service};

use super::App;
use crate::serve::admission::{Admission, Refused};
use crate::support::error::{Problem, panic_message};

/// What the program adds to an app's router.
#[derive(Default)]
pub(super) struct Extras {
    routes: Vec<Router>,
    public_routes: Vec<Router>,
    layers: Vec<Box<dyn FnOnce(Router) -> Router + Send + Sync>>,
}

impl App {
    /// Serves these axum routes too, to the callers who may use the app.
    ///
    /// A request passes the same checks as one for `/mcp`: its host, its credentials and the rate
    /// limit. A handler gets the caller by taking `axum::Extension<Caller>`. Access rules do not
    /// apply, since they name tools and agents.
    ///
    /// axum's extractors refuse a body over [`request_bytes`](crate::Limits::request_bytes).
    ///
    /// Keep clear of the app's own paths. A route at `/mcp`, or below that or `/a2a`, takes the
    /// place of the app's, and any other that overlaps one fails start-up.
    ///
    /// ```
    /// use axum::{Extension, Router, routing::get};
    /// use toolnexus::{App, Caller};
    ///
    /// async fn whoami(Extension(caller): Extension<Caller>) -> String {
    ///     caller.name().unwrap_or("anonymous").to_owned()
    /// }
    ///
    /// let app = App::default().routes(Router::new().route("/whoami", get(whoami)));
    /// ```
    pub fn routes(mut self, routes: Router) -> Self {
        self.setup.extras.routes.push(routes);
        self
    }

    /// Serves these axum routes to anyone, with no credentials and no rate limit, as a webhook of
    /// another service needs. Only a request's `Host` and `Origin` are checked.
    pub fn public_routes(mut self, routes: Router) -> Self {
        self.setup.extras.public_routes.push(routes);
        self
    }

    /// Wraps every route in this middleware, as [`axum::Router::layer`] does. It runs before the
    /// app's own checks, and before any that was added earlier.
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<Route> + Clone + Send + Sync + 'static,
        L::Service: Service<Request> + Clone + Send + Sync + 'static,
        <L::Service as Service<Request>>::Response: IntoResponse + 'static,
        <L::Service as Service<Request>>::Error: Into<Infallible> + 'static,
        <L::Service as Service<Request>>::Future: Send + 'static,
    {
        let wrap = |router: Router| router.layer(layer);
        self.setup.extras.layers.push(Box::new(wrap));
        self
    }
}

impl Extras {
    /// Returns `router` with the program's routes, and within its middleware.
    pub(super) fn add_to(
        self,
        mut router: Router,
        admission: &Arc<Admission>,
        problems: &mut Vec<Problem>,
    ) -> Router {
        let admitting = from_fn_with_state(admission.clone(), admit);
        let checking_host = from_fn_with_state(admission.clone(), check_host);
        let private = self
            .routes
            .into_iter()
            .map(|it| it.layer(admitting.clone()));
        let public = (self.public_routes.into_iter()).map(|it| it.layer(checking_host.clone()));
        let body_limit = DefaultBodyLimit::max(admission.limits.request_bytes);

        for routes in private.chain(public).map(|it| it.layer(body_limit)) {
            // axum has no way but a panic to say that two routes overlap. The router that comes
            // last keeps its answer for an unknown path, unless the other has a fallback.
            match catch_unwind(AssertUnwindSafe(|| routes.merge(router.clone()))) {
                Ok(merged) => router = merged,
                Err(panic) => problems.push(Problem::error(format!(
                    "the program's routes do not fit beside the app's: {}",
                    panic_message(&*panic)
                ))),
            }
        }
        for wrap in self.layers {
            router = wrap(router);
        }
        router
    }
}

async fn admit(
    State(admission): State<Arc<Admission>>,
    request: Request,
    next: Next,
) -> Result<Response, Refused> {
    let (mut parts, body) = request.into_parts();
    let caller = admission.admit(&parts).await?;
    parts.extensions.insert(caller);
    Ok(next.run(Request::from_parts(parts, body)).await)
}

async fn check_host(
    State(admission): State<Arc<Admission>>,
    request: Request,
    next: Next,
) -> Result<Response, Refused> {
    let (parts, body) = request.into_parts();
    admission.check_host(&parts)?;
    Ok(next.run(Request::from_parts(parts, body)).await)
}

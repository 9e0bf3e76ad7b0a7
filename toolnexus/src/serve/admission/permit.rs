//! Counts a request against its caller's share of the open requests and of the memory, from its
//! admission until the client has read the last of its response.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::Response;
use hyper::body::{Frame, SizeHint};

use super::body::drain_in_background;
use super::{Admission, Refused};
use crate::auth::Caller;
use crate::support::budget::{Budget, Reservation, Resource};
use crate::support::cpu::{Pacer, paced};
use crate::support::heap_size::heap_size_of_headers;
use crate::support::limits::Limits;
use crate::support::memory::{self, BASE_BYTES, Memory, Queued};
use crate::support::net::connections::max_connections;

/// This part of the connections carries no admitted request. So there is always one on which to
/// refuse the next, and to answer a probe.
const SPARE_CONNECTIONS_DIVISOR: usize = 8;
const MAX_SPARE_CONNECTIONS: usize = 512;
/// A response or an event up to this size goes into the socket's own buffer, and is not counted.
const SMALL_FRAME_BYTES: usize = 16 * 1024;
/// The most that the body of a request can make the buffer of its connection grow to.
const MAX_READ_BUFFER_BYTES: usize = 512 * 1024;

pub(super) fn open_requests(limits: &Limits) -> Arc<Budget> {
    let connections = max_connections(limits);
    let what = if connections < limits.connections {
        "the number of open requests, which the limit on open files (`ulimit -n`) lowers,"
    } else {
        "the number of open requests"
    };
    let requests =
        connections - (connections / SPARE_CONNECTIONS_DIVISOR).min(MAX_SPARE_CONNECTIONS);
    let resource = Resource {
        what,
        unit: "requests",
        setting: "connections",
        value: requests,
    };
    Budget::new(requests, limits.caller_share, resource)
}

/// What one request holds whatever its size.
pub(crate) struct Permit<'a> {
    memory: &'a Memory,
    held: HeldPermit,
    /// Whether the request has no effect, so that it may be refused once its response is known.
    is_safe: bool,
}

/// A request's place among the open ones, and the memory for its own state. The request counts as
/// open until every clone is dropped.
#[derive(Clone)]
pub(crate) struct HeldPermit(Arc<[Reservation; 2]>);

impl Admission {
    /// Counts a request of `caller` as open. If it is refused, its body is taken and discarded.
    pub(crate) fn permit(
        &self,
        request: &Parts,
        caller: &Caller,
        body: Option<&mut Body>,
    ) -> Result<Permit<'_>, Refused> {
        let memory = self.toolkit.memory();
        let name = caller.account_name();
        let head_bytes = heap_size_of_headers(&request.headers)
            + request
                .uri
                .path_and_query()
                .map_or(0, |uri| uri.as_str().len());

        let slot = self.open_requests.account(name.clone()).try_reserve(1);
        let permit = slot.and_then(|slot| {
            let account = memory.account(name);
            let base = account.try_reserve(BASE_BYTES + 2 * head_bytes)?;
            Ok(Permit {
                memory,
                held: HeldPermit(Arc::new([slot, base])),
                is_safe: request.method == Method::GET,
            })
        });
        permit.map_err(|refusal| {
            if let Some(body) = body {
                drain_in_background(std::mem::take(body).into_data_stream());
            }
            refusal.into()
        })
    }
}

impl Permit<'_> {
    /// Returns a share in this permit, for work that may go on after the response has ended.
    pub(crate) fn share(&self) -> HeldPermit {
        self.held.clone()
    }

    /// Awaits the response in a [scope](memory) of the caller's, and counts it until it is sent.
    pub(crate) async fn respond<E: From<Refused>>(
        self,
        responding: impl Future<Output = Result<Response, E>>,
    ) -> Result<Response, E> {
        let [_, base] = &*self.held.0;
        let caller = base.account().caller().clone();
        let responding = async { (responding.await, memory::take()) };
        let responding = pin!(self.memory.scope(caller.clone(), responding));
        let (response, held) = paced(caller.clone(), responding).await;
        let response = response?;

        let length = response.body().size_hint().exact();
        let length = length.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if length.is_some_and(|length| length <= SMALL_FRAME_BYTES) {
            return Ok(response);
        }

        let mut held = held.unwrap_or_else(|| base.account().clone().empty());
        if self.is_safe {
            let room = held.try_grow_to(length.unwrap_or(0));
            room.map_err(|refusal| Refused::busy(refusal.message))?;
        }
        Ok(response.map(|body| {
            Body::new(CountedBody {
                body,
                pacer: Pacer::new(caller),
                held,
                has_begun: false,
                permit: self.held,
            })
        }))
    }
}

/// A response's body, whose large frames count against the memory until the socket has taken them.
struct CountedBody {
    body: Body,
    pacer: Pacer,
    /// What the request held when its response began.
    held: Reservation,
    has_begun: bool,
    permit: HeldPermit,
}

/// A frame that keeps its request open, since it can outlive the body that it came from.
struct CountedFrame {
    data: Queued<Bytes>,
    _permit: HeldPermit,
}

impl AsRef<[u8]> for CountedFrame {
    fn as_ref(&self) -> &[u8] {
        self.data.as_ref()
    }
}

impl CountedBody {
    fn count(&mut self, data: Bytes) -> Bytes {
        // From here on a stream keeps only its ids, which its first event has, and its connection.
        if !std::mem::replace(&mut self.has_begun, true) {
            let buffer_bytes = self.held.amount().min(MAX_READ_BUFFER_BYTES);
            self.held.resize(data.len().max(buffer_bytes));
        }
        if data.len() <= SMALL_FRAME_BYTES {
            return data;
        }

        let reservation = self.held.account().clone().overdraw(data.len());
        Bytes::from_owner(CountedFrame {
            data: Queued::new(data, Some(reservation)),
            _permit: self.permit.clone(),
        })
    }
}

impl HttpBody for CountedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Self { body, pacer, .. } = &mut *self;
        let frame = ready!(pacer.poll(cx, |cx| Pin::new(body).poll_frame(cx)));
        Poll::Ready(frame.map(|frame| Ok(frame?.map_data(|data| self.count(data)))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

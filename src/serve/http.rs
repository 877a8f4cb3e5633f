//! The HTTP side. No client can hold it up: every connection is a task that ends after one answer
//! or a deadline, and when there are too many the oldest makes room.

use super::access::{Access, Ends, REFUSAL};
use anyhow::Result;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// Well under the usual limit of 1,024 open files.
const MOST_CONNECTIONS: usize = 128;
/// Three times what Prometheus waits by default.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(30);
const LARGEST_REQUEST: usize = 32 << 10;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const INDEX: &str = "profmon serves /metrics and /report.json\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Page {
    Metrics,
    Report,
}

/// Answers on a thread of its own until the process ends.
pub fn spawn(
    listener: std::net::TcpListener,
    render: impl Fn(Page) -> Result<String> + Send + Sync + 'static,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    std::thread::Builder::new()
        .name("http".into())
        .spawn(move || runtime.block_on(accept(listener, Arc::new(render))))?;
    Ok(())
}

type Render = dyn Fn(Page) -> Result<String> + Send + Sync;

async fn accept(listener: TcpListener, render: Arc<Render>) {
    let access = Arc::new(Access::from_environment());
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.is_finished());
        // An error is most likely a lack of descriptors, which has the same remedy.
        if (accepted.is_err() || open.len() >= MOST_CONNECTIONS)
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let Ok((stream, client)) = accepted else {
            tokio::time::sleep(Duration::from_millis(1)).await;
            continue;
        };
        let Ok(server) = stream.local_addr() else { continue };
        let (render, access) = (Arc::clone(&render), Arc::clone(&access));
        let service = service_fn(move |request: Request<_>| {
            let may_read_report = || access.allows(request.headers(), Ends { client, server });
            std::future::ready(Ok::<_, Infallible>(answer(&request, may_read_report, &*render)))
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(LARGEST_REQUEST)
            .serve_connection(TokioIo::new(stream), service);
        open.push_back(tokio::spawn(async {
            let _ = tokio::time::timeout(CONNECTION_LIFETIME, connection).await;
        }));
        // A flood of new connections must not push out those that wait for their turn.
        tokio::task::yield_now().await;
    }
}

fn answer<Body>(
    request: &Request<Body>,
    may_read_report: impl FnOnce() -> bool,
    render: &Render,
) -> Response<String> {
    let (page, kind) = match request.uri().path() {
        "/metrics" => (Page::Metrics, OPENMETRICS),
        "/report.json" => (Page::Report, "application/json"),
        "/" => return response(StatusCode::OK, PLAIN_TEXT, INDEX.into()),
        _ => return response(StatusCode::NOT_FOUND, PLAIN_TEXT, INDEX.into()),
    };
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        let mut refusal = response(StatusCode::METHOD_NOT_ALLOWED, PLAIN_TEXT, "use GET\n".into());
        refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return refusal;
    }
    if page == Page::Report && !may_read_report() {
        let mut refusal = response(StatusCode::UNAUTHORIZED, PLAIN_TEXT, REFUSAL.into());
        refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        return refusal;
    }
    match render(page) {
        Ok(body) => response(StatusCode::OK, kind, body),
        Err(error) => {
            response(StatusCode::INTERNAL_SERVER_ERROR, PLAIN_TEXT, format!("{error:#}\n"))
        }
    }
}

fn response(status: StatusCode, kind: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

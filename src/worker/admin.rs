//! Answers `/healthz`, `/readyz` and `/metrics`. It shares the worker's thread, so it hangs if that does.

use std::future::ready;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::Response;
use http::header::CONTENT_TYPE;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::health::Health;
use crate::listener::accept;

const MOST_CONNECTIONS: usize = 64;
const CONNECTION_LIFE: Duration = Duration::from_secs(5);
const PLAIN: &str = "text/plain; charset=utf-8";
const METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, health: Rc<Health>) {
    let connections = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let place = connections.clone().acquire_owned().await;
        let (stream, health) = (accept(&listener).await, health.clone());
        tokio::task::spawn_local(async move {
            let service = service_fn(|request| ready(respond(request.uri().path(), &health)));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            let _its_own_business = timeout(CONNECTION_LIFE, connection).await;
            drop(place);
        });
    }
}

fn respond(path: &str, health: &Health) -> http::Result<Response<Full<bytes::Bytes>>> {
    let stalls = health.stalls();
    let (status, text) = match path {
        "/healthz" => (200, "alive\n".into()),
        "/readyz" if stalls.is_empty() => (200, "ready\n".into()),
        "/readyz" => (503, stalls.join("\n") + "\n"),
        "/metrics" => (200, health.metrics.render(health.has_fault())),
        _ => (404, "try /healthz, /readyz or /metrics\n".into()),
    };
    let format = if path == "/metrics" { METRICS } else { PLAIN };
    let head = Response::builder().status(status);
    head.header(CONTENT_TYPE, format).body(text.into())
}

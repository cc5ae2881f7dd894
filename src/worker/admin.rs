//! Answers `/healthz`, `/readyz` and `/metrics`. It shares the worker's thread, so it hangs if that does.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode, header};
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
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, health: Rc<Health>) {
    let connections = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let place = connections.clone().acquire_owned().await;
        let (stream, health) = (accept(&listener).await, health.clone());
        tokio::task::spawn_local(async move {
            let service = service_fn(|request| {
                std::future::ready(Ok::<_, Infallible>(respond(request.uri().path(), &health)))
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            let _its_own_business = timeout(CONNECTION_LIFE, connection).await;
            drop(place);
        });
    }
}

fn respond(path: &str, health: &Health) -> Response<Full<bytes::Bytes>> {
    let stalls = health.stalls();
    let (status, format, text) = match path {
        "/healthz" => (StatusCode::OK, PLAIN, "alive\n".into()),
        "/readyz" if stalls.is_empty() => (StatusCode::OK, PLAIN, "ready\n".into()),
        "/readyz" => (
            StatusCode::SERVICE_UNAVAILABLE,
            PLAIN,
            stalls.join("\n") + "\n",
        ),
        "/metrics" => (
            StatusCode::OK,
            OPEN_METRICS,
            health.metrics.render(health.has_fault()),
        ),
        _ => (
            StatusCode::NOT_FOUND,
            PLAIN,
            "try /healthz, /readyz or /metrics\n".into(),
        ),
    };
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    (response.headers_mut()).insert(
        header::CONTENT_TYPE,
        header::HeaderValue::from_static(format),
    );
    response
}

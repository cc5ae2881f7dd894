//! What can be learnt of a gateway by requests that cannot act.

use bytes::Bytes;
use http::header::{ALLOW, AUTHORIZATION};
use http::uri::PathAndQuery;
use http::{Method, StatusCode};

use super::endpoint::{Endpoint, Response};

/// What became of asking one URL. No text quotes a path or query, which may hold a secret.
pub enum Reach {
    Confirmed,
    /// The host answers, and that is all that can be told.
    HostOnly(&'static str),
    NotFound,
    Redirected(u16),
    MethodRefused(String),
    ServerError(u16),
    Unreachable(String),
    Unhealthy,
    StripeRefused(String),
}

/// Without a `path`, only the host is tried.
pub(super) async fn ask(endpoint: &Endpoint, path: Option<PathAndQuery>, method: &Method) -> Reach {
    let target = path.clone().unwrap_or(PathAndQuery::from_static("/"));
    let response = match options(endpoint, target).await {
        Ok(response) => response,
        Err(cause) => return Reach::Unreachable(cause),
    };
    if path.is_none() {
        return Reach::HostOnly("it has fields, or its call needs no body and could act");
    }
    let allowed = response.headers.get_all(ALLOW).iter();
    let allowed: Vec<_> = allowed.filter_map(|it| it.to_str().ok()).collect();
    let allowed = allowed.join(",").to_uppercase();
    match response.status.as_u16() {
        404 | 410 => Reach::NotFound,
        status @ 300..400 => Reach::Redirected(status),
        status @ 502..=504 => Reach::ServerError(status),
        200..300 | 405 if !allowed.is_empty() && !allowed.contains(method.as_str()) => {
            Reach::MethodRefused(method.to_string())
        }
        200..300 | 405 if denies_unknown_paths(endpoint).await => Reach::Confirmed,
        _ => Reach::HostOnly("its answer to OPTIONS does not tell a right path from a wrong one"),
    }
}

async fn denies_unknown_paths(endpoint: &Endpoint) -> bool {
    let answer = options(endpoint, PathAndQuery::from_static("/payonce-doctor")).await;
    answer.is_ok_and(|response| response.status == StatusCode::NOT_FOUND)
}

/// It has no body, query or credentials, so even a server that ignores the method has nothing to act on.
async fn options(endpoint: &Endpoint, path: PathAndQuery) -> Result<Response, String> {
    let mut request = endpoint.request(Method::OPTIONS, Some(path), Bytes::new());
    request.headers_mut().remove(AUTHORIZATION);
    endpoint.fetch(request).await
}

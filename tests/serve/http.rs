//! HTTP/1.1 by hand, so that a test decides when each byte is sent and when to hang up.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use crate::support::wait;

const REPLAYED: &str = "idempotent-replayed";

#[derive(Clone)]
pub struct Request {
    line: String,
    headers: BTreeMap<&'static str, String>,
    body: String,
}

impl Request {
    pub fn get(path: &str) -> Self {
        Self {
            line: format!("GET {path}"),
            headers: [("Host", "127.0.0.1".into())].into(),
            body: String::new(),
        }
    }

    pub fn post(path: &str, body: impl ToString) -> Self {
        let body = body.to_string();
        let length = body.len();
        let request = Self {
            line: format!("POST {path}"),
            body,
            ..Self::get(path)
        };
        (request.with("Content-Type", "application/json")).with("Content-Length", length)
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.insert(header, value.to_string());
        self
    }

    pub fn without(mut self, header: &str) -> Self {
        self.headers.remove(header).expect("it has that header");
        self
    }

    pub fn token(self, token: &str) -> Self {
        self.with("Authorization", format!("Bearer {token}"))
    }

    pub fn text(&self) -> String {
        let headers = self.headers.iter();
        let headers: String =
            (headers.map(|(name, value)| format!("{name}: {value}\r\n"))).collect();
        format!("{} HTTP/1.1\r\n{headers}\r\n{}", self.line, self.body)
    }
}

/// Dropping it hangs up.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn open(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(wait::PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn send(mut self, text: &str) -> Self {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn response(&mut self) -> Response {
        self.try_response().expect("a response")
    }

    pub fn try_response(&mut self) -> io::Result<Response> {
        let mut lines = self.0.by_ref().lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let status = first.split(' ').nth(1).unwrap().parse().unwrap();
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = lines.next().unwrap()?.split_once(": ") {
            headers.insert(name.to_lowercase(), value.to_owned());
        }
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        self.0.read_exact(&mut body)?;
        Ok(Response {
            status,
            headers,
            body: String::from_utf8(body).unwrap(),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Response {
    pub fn json(&self) -> Value {
        self.body.parse().unwrap()
    }

    pub fn is_replayed(&self) -> bool {
        (self.headers.get(REPLAYED)).is_some_and(|value| value == "true")
    }

    /// All that a retry must repeat.
    pub fn receipt(&self) -> Self {
        let mut receipt = self.clone();
        receipt.headers.remove(REPLAYED);
        receipt
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    #[track_caller]
    pub fn expect_problem(self, status: u16) -> Self {
        let response = self.expect(status);
        assert_eq!(response.headers["content-type"], "application/problem+json");
        let problem = response.json();
        assert_eq!(problem["status"], status, "{problem}");
        assert!(problem["title"].is_string(), "{problem}");
        response
    }

    /// Where a 202 says to poll.
    #[track_caller]
    pub fn location(self) -> String {
        self.expect(202).headers["location"].clone()
    }
}

//! A worker's admin port.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::process::Process;
use super::wait;

/// The whole response, with its status line and headers.
pub fn get(worker: &Process, path: &str) -> String {
    let listening = wait::for_some("the admin port", || worker.first_event("admin listening"));
    let mut stream = TcpStream::connect(listening["address"].as_str().unwrap()).unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nHost: payonce\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// The sum of the series in `/metrics` that begin so.
pub fn total(worker: &Process, series: &str) -> f64 {
    let metrics = get(worker, "/metrics");
    let lines = metrics.lines().filter(|line| line.starts_with(series));
    let values = lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    values.sum()
}

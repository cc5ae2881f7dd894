//! An HTTP/1.1 service that notes every request as it came, and answers as a test says.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Clone, Debug)]
pub struct Received {
    /// The method and target.
    pub line: String,
    headers: Vec<String>,
    pub body: String,
    pub at: Instant,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        headers.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

/// A status, which header lines may follow, and a body.
type Script = Box<dyn Fn(&Received) -> (&'static str, String) + Send>;

struct State {
    script: Mutex<Script>,
    received: Mutex<Vec<Received>>,
    is_stopped: AtomicBool,
}

pub struct Service {
    pub address: SocketAddr,
    state: Arc<State>,
}

impl Service {
    pub fn start(tls: Option<rustls::ServerConfig>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State {
            script: Mutex::new(Box::new(|_| {
                ("200", r#"{"id":"p1","status":"succeeded"}"#.into())
            })),
            received: Mutex::default(),
            is_stopped: AtomicBool::new(false),
        });
        let service = Self {
            address: listener.local_addr().unwrap(),
            state: state.clone(),
        };
        let tls = tls.map(Arc::new);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                if state.is_stopped.load(Ordering::Relaxed) {
                    return;
                }
                let (state, tls) = (state.clone(), tls.clone());
                std::thread::spawn(move || {
                    let _client_gave_up = match tls.map(rustls::ServerConnection::new) {
                        Some(tls) => {
                            state.serve(rustls::Stream::new(&mut tls.unwrap(), &mut stream))
                        }
                        None => state.serve(&mut stream),
                    };
                    // Closing on unread bytes would reset the connection.
                    io::copy(&mut stream, &mut io::sink())
                });
            }
        });
        service
    }

    pub fn script(&self, script: impl Fn(&Received) -> (&'static str, String) + Send + 'static) {
        *self.state.script.lock().unwrap() = Box::new(script);
    }

    pub fn answer(&self, status: &'static str, body: impl ToString) {
        let body = body.to_string();
        self.script(move |_| (status, body.clone()));
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.received.lock().unwrap().clone()
    }
}

impl State {
    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let mut lines = stream.by_ref().lines();
        let line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let headers = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let mut request = Received {
            line: line.trim_end_matches(" HTTP/1.1").into(),
            headers: headers.collect::<io::Result<_>>()?,
            body: String::new(),
            at: Instant::now(),
        };
        let length = (request.header("content-length")).map_or(0, |it| it.parse().unwrap());
        (stream.by_ref().take(length)).read_to_string(&mut request.body)?;
        self.received.lock().unwrap().push(request.clone());
        let (status, body) = self.script.lock().unwrap()(&request);
        let length = body.len();
        let answer = format!(
            "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        stream.get_mut().write_all(answer.as_bytes())?;
        stream.get_mut().flush()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, Ordering::Relaxed);
        let _wakes_the_listener = TcpStream::connect(self.address);
    }
}

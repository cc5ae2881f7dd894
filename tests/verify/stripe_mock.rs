//! As much of Stripe as a worker and `verify` need, with two objects to a page.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use url::form_urlencoded;

use crate::support::wait;
use crate::tools::text;

pub const CONNECTED: &str = "acct_7";
const PAGE_SIZE: usize = 2;

type Fields = HashMap<String, String>;
pub type Answer = (u16, Value);

#[derive(Default)]
pub struct State {
    /// Oldest first. Each names its `path` and its `account` too.
    pub objects: Vec<Value>,
    /// Given, last first, in the place of pages other than a list's first.
    pub faults: Vec<Answer>,
    pub later_pages: usize,
}

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                std::thread::spawn(move || while serve(&stream, &state).is_some() {});
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
    let (method, target) = head.first()?.rsplit_once(' ')?.0.split_once(' ')?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut body = vec![0; header("content-length: ").map_or(0, |it| it.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let fields = form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(&body));
    let fields = fields.map(|(name, value)| (name.into(), value.into()));
    let account = header("stripe-account: ").unwrap_or_default();
    let (status, body) = (state.lock().unwrap()).answer(method, path, account, &fields.collect());
    let body = body.to_string();
    let wait = if status == 200 {
        ""
    } else {
        "retry-after: 0\r\n"
    };
    let length = body.len();
    let answer = format!("HTTP/1.1 {status} \r\n{wait}content-length: {length}\r\n\r\n{body}");
    stream.write_all(answer.as_bytes()).ok()
}

impl State {
    #[track_caller]
    pub fn made_by(&mut self, key: &str) -> &mut Value {
        let is_it = |object: &&mut Value| object["metadata"]["payonce_idempotency_key"] == key;
        self.objects.iter_mut().find(is_it).unwrap()
    }

    fn answer(&mut self, method: &str, path: &str, account: &str, fields: &Fields) -> Answer {
        let parts: Vec<_> = path.split('/').skip(2).collect();
        let place = match (method, &parts[..]) {
            ("GET", ["accounts"]) => {
                return (200, json!({"data": [{"id": CONNECTED}], "has_more": false}));
            }
            ("GET", [_]) => return self.list(path, account, fields),
            ("POST", [collection]) => self.create(collection, path, account, fields),
            _ => (self.objects.iter().position(|it| it["id"] == parts[1])).unwrap(),
        };
        let object = &mut self.objects[place];
        match parts.get(2) {
            Some(&"capture") => {
                object["status"] = "succeeded".into();
                object["amount_received"] = fields["amount_to_capture"].parse().unwrap();
            }
            Some(_) => object["status"] = "canceled".into(),
            None => {}
        }
        for (name, value) in fields {
            if let Some(name) = name.strip_prefix("metadata[") {
                object["metadata"][name.trim_end_matches(']')] = value.as_str().into();
            }
        }
        (200, object.clone())
    }

    fn create(&mut self, collection: &str, path: &str, account: &str, fields: &Fields) -> usize {
        let field = |name| fields.get(name).map(String::as_str);
        let is_hold = field("capture_method") == Some("manual");
        let place = self.objects.len();
        self.objects.push(json!({
            "path": path,
            "account": account,
            "id": format!("{}_{place}", &collection[..2]),
            "object": collection.trim_end_matches('s'),
            "created": wait::now_ms() / 1000,
            "amount": fields["amount"].parse::<u64>().unwrap(),
            "currency": field("currency").unwrap_or("usd"),
            "capture_method": field("capture_method"),
            "status": if is_hold { "requires_capture" } else { "succeeded" },
            "client_secret": "pi_1_secret_hidden",
            "metadata": {},
        }));
        place
    }

    fn list(&mut self, path: &str, account: &str, fields: &Fields) -> Answer {
        let bound = |name| fields.get(name).map(|it| it.parse::<u64>().unwrap());
        let period = bound("created[gte]").unwrap_or(0)..=bound("created[lte]").unwrap_or(u64::MAX);
        let mut listed = self.objects.iter().rev().filter(|object| {
            (text(&object["path"]), text(&object["account"])) == (path, account)
                && period.contains(&object["created"].as_u64().unwrap())
        });
        if let Some(last_id) = fields.get("starting_after") {
            if let Some(fault) = self.faults.pop() {
                return fault;
            }
            self.later_pages += 1;
            listed.find(|object| object["id"] == **last_id).unwrap();
        }
        let data: Vec<_> = listed.by_ref().take(PAGE_SIZE).collect();
        (
            200,
            json!({"data": data, "has_more": listed.next().is_some()}),
        )
    }
}

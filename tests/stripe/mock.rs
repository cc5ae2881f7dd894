//! A small Stripe that honours idempotency keys, and misbehaves as a script says.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::{API_KEY, TOKEN};

#[derive(Clone, Debug)]
pub struct Call {
    pub is_post: bool,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// Of the body or the query.
    pub fields: BTreeMap<String, String>,
    pub at: Instant,
}

#[derive(Clone)]
pub struct Answer {
    status: u16,
    headers: String,
    body: Value,
}

/// What becomes of a POST.
pub enum Act {
    Run,
    /// Books with these fields changed.
    RunAs(Value),
    /// Books, and keeps this answer for the key instead of the true one.
    RunAndKeep(Answer),
    RunSilently,
    /// Books nothing and keeps nothing.
    Refuse(Answer),
}

type Script = Box<dyn Fn(&Call, usize) -> Act + Send>;

pub struct State {
    pub calls: Vec<Call>,
    /// The ledger.
    pub objects: Vec<Value>,
    pub window: Duration,
    /// While it does, searches and lists find nothing.
    pub lags: bool,
    script: Script,
    kept: HashMap<String, (Call, Answer)>,
}

pub struct Mock {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Answer {
    /// Its message quotes all that must not get out.
    pub fn error(status: u16, mut error: Value) -> Self {
        error["message"] = format!("No luck with {API_KEY}, {TOKEN} or pi_0_secret_Zq8").into();
        Self::new(status, json!({ "error": error }))
    }

    pub fn new(status: u16, body: Value) -> Self {
        Self {
            status,
            headers: String::new(),
            body,
        }
    }

    pub fn with_header(mut self, line: &str) -> Self {
        self.headers += &format!("{line}\r\n");
        self
    }
}

impl Call {
    pub fn key(&self) -> &str {
        &self.headers["idempotency-key"]
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let target = head.first()?.split(' ').nth(1)?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> = headers
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let length = headers.get("content-length").map_or("0", String::as_str);
        let mut body = String::new();
        let mut rest = reader.take(length.parse().ok()?);
        rest.read_to_string(&mut body).ok()?;
        let form = [query, &body].concat();
        let fields = url::form_urlencoded::parse(form.as_bytes()).into_owned();
        Some(Self {
            is_post: head[0].starts_with("POST"),
            path: path.into(),
            headers,
            fields: fields.collect(),
            body,
            at: Instant::now(),
        })
    }
}

impl Mock {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            calls: Vec::new(),
            objects: Vec::new(),
            window: Duration::from_hours(24),
            lags: true,
            script: Box::new(|_, _| Act::Run),
            kept: HashMap::new(),
        }));
        let (address, shared) = (listener.local_addr().unwrap(), state.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                std::thread::spawn(move || attend(stream, &state));
            }
        });
        Self { address, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The script is told which POST with that key this is, from 1.
    pub fn script(&self, script: impl Fn(&Call, usize) -> Act + Send + 'static) {
        self.state().script = Box::new(script);
    }

    pub fn posts(&self) -> Vec<Call> {
        let calls = self.state().calls.clone();
        calls.into_iter().filter(|call| call.is_post).collect()
    }

    pub fn gets_of(&self, path: &str) -> usize {
        let is_it = |call: &&Call| !call.is_post && call.path == path;
        self.state().calls.iter().filter(is_it).count()
    }

    pub fn bookings(&self) -> usize {
        self.state().objects.len()
    }

    pub fn change(&self, id: &str, fields: Value) {
        merge(self.state().object(id).unwrap(), fields);
    }
}

fn attend(mut stream: TcpStream, state: &Mutex<State>) {
    let Some(call) = Call::read(&stream) else {
        return;
    };
    let answer = state.lock().unwrap().answer(call);
    if let Some(answer) = answer {
        let body = answer.body.to_string();
        let (status, headers, length) = (answer.status, answer.headers, body.len());
        let text = format!(
            "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
        );
        let _ = stream.write_all(text.as_bytes());
    }
    let _ = stream.read_to_end(&mut Vec::new());
}

impl State {
    fn answer(&mut self, call: Call) -> Option<Answer> {
        self.calls.push(call.clone());
        if !call.is_post {
            return Some(self.get(&call));
        }
        let earlier = self.calls.iter().filter(|it| it.is_post);
        let attempt = earlier.filter(|it| it.key() == call.key()).count();
        let act = (self.script)(&call, attempt);
        if let Act::Refuse(answer) = act {
            return Some(answer);
        }
        if let Some((first, answer)) = self.kept.get(call.key())
            && first.at.elapsed() < self.window
        {
            return Some(
                match (&first.path, &first.body) == (&call.path, &call.body) {
                    true => answer.clone(),
                    false => Answer::error(400, json!({ "type": "idempotency_error" })),
                },
            );
        }
        let object = self.book(&call);
        if let Act::RunAs(fields) = &act {
            merge(object, fields.clone());
        }
        let answer = match &act {
            Act::RunAndKeep(answer) => answer.clone(),
            _ => Answer::new(200, object.clone()),
        };
        self.kept.insert(call.key().into(), (call, answer.clone()));
        (!matches!(act, Act::RunSilently)).then_some(answer)
    }

    fn book(&mut self, call: &Call) -> &mut Value {
        let field = |name: &str| call.fields.get(name);
        let number = |name| field(name).map(|text| text.parse::<u64>().unwrap());
        let (amount, serial) = (number("amount"), self.objects.len() + 1);
        let mut create = |object: Value| {
            self.objects.push(object);
            self.objects[serial - 1]["id"].as_str().unwrap().to_owned()
        };
        let (id, fields) = match call.path.split('/').skip(2).collect::<Vec<_>>()[..] {
            ["payment_intents"] => (
                create(json!({
                    "id": format!("pi_{serial}"), "object": "payment_intent", "amount": amount,
                    "currency": field("currency"), "client_secret": format!("pi_{serial}_secret_Zq8"),
                })),
                match field("capture_method") {
                    Some(_) => json!({ "status": "requires_capture", "amount_capturable": amount }),
                    None => json!({ "status": "succeeded", "amount_received": amount }),
                },
            ),
            ["payment_intents", id, "capture"] => (
                id.into(),
                json!({ "status": "succeeded", "amount_received": number("amount_to_capture") }),
            ),
            ["payment_intents", id, "cancel"] => (id.into(), json!({ "status": "canceled" })),
            ["refunds"] => (
                create(
                    json!({ "id": format!("re_{serial}"), "object": "refund", "amount": amount }),
                ),
                json!({
                    "status": "succeeded", "payment_intent": field("payment_intent"),
                    "currency": self.object(&call.fields["payment_intent"]).unwrap()["currency"],
                }),
            ),
            ["transfers"] => (
                create(
                    json!({ "id": format!("tr_{serial}"), "object": "transfer", "amount": amount }),
                ),
                json!({ "currency": field("currency"), "destination": field("destination") }),
            ),
            _ => panic!("a POST to {}", call.path),
        };
        let object = self.object(&id).unwrap();
        merge(object, fields);
        for (name, value) in &call.fields {
            if let Some(name) = name.strip_prefix("metadata[") {
                object["metadata"][name.trim_end_matches(']')] = value.as_str().into();
            }
        }
        object
    }

    fn get(&mut self, call: &Call) -> Answer {
        let list = |is_wanted: &dyn Fn(&Value) -> bool| {
            let found = self.objects.iter().filter(|it| !self.lags && is_wanted(it));
            Answer::new(200, json!({ "data": Vec::from_iter(found) }))
        };
        let has = |name: &'static str| move |it: &Value| it[name] == call.fields[name];
        match call.path.rsplit('/').next().unwrap() {
            "search" => list(&|it| {
                let key = it["metadata"]["payonce_key"].as_str().unwrap_or_default();
                call.fields["query"] == format!("metadata['payonce_key']:'{key}'")
            }),
            "refunds" => list(&has("payment_intent")),
            "transfers" => list(&has("destination")),
            id => match self.object(id) {
                Some(object) => Answer::new(200, object.clone()),
                None => Answer::error(
                    404,
                    json!({ "type": "invalid_request_error", "code": "resource_missing" }),
                ),
            },
        }
    }

    fn object(&mut self, id: &str) -> Option<&mut Value> {
        self.objects.iter_mut().find(|object| object["id"] == id)
    }
}

fn merge(object: &mut Value, fields: Value) {
    for (name, value) in fields.as_object().unwrap() {
        object[name] = value.clone();
    }
}

//! A worker whose gateway is a mock of Stripe, with an eye on all that it stores and says.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use payonce::payment::{KeyId, Status};
use serde_json::Value;

use crate::support::history::Reply;
use crate::support::process::Process;
use crate::support::record::{ACCOUNT, Record, charge};
use crate::support::redis::{Flavor, Server};
use crate::support::stack::{Settings, Stack};
use crate::support::tap::contains;
use crate::support::wait;

pub const API_KEY: &str = "sk_test_NotARealKey";
pub const TOKEN: &str = "tok_NotARealToken";
/// Every client secret has this.
pub const CLIENT_SECRET: &str = "_secret_";

pub struct Rig {
    pub worker: Process,
    pub stack: Stack,
    earlier_logs: String,
    stripe: Recorder,
    redis: Recorder,
    _redis_server: Server,
}

impl Rig {
    pub fn start(mock: SocketAddr, overrides: Settings) -> Self {
        let redis_server = Server::start(Flavor::System);
        let (stripe, redis) = (
            Recorder::start(mock),
            Recorder::start(redis_server.address()),
        );
        let url = format!("http://{}", stripe.address);
        let redis_url = format!("redis://{}", redis.address);
        let own = [
            ("gateway.kind", "stripe"),
            ("gateway.stripe.api_key", API_KEY),
            ("keys.lease", "2s"),
            ("log.level", "debug"),
            ("redis.url", &redis_url),
        ];
        let stack = Stack::start(&[&own, overrides, &[("gateway.url", &url)]].concat());
        Self {
            worker: stack.worker(),
            stack,
            earlier_logs: String::new(),
            stripe,
            redis,
            _redis_server: redis_server,
        }
    }

    /// In place of one that has ended.
    pub fn start_worker(&mut self, overrides: Settings) {
        self.earlier_logs += &self.worker.log();
        self.worker = self.stack.spawn(&["run"], overrides);
    }

    /// Sends a command, and returns the reply to that delivery.
    pub fn ask(&self, command: Record) -> Reply {
        let source = self.stack.send(&[command]).pop();
        self.await_reply("a reply", |reply| reply.source == source)
    }

    /// The `payment_id` of a command that must get this status.
    #[track_caller]
    pub fn expect(&self, command: Record, status: Status) -> String {
        let reply = self.ask(command);
        assert_eq!(reply.status, status, "{:?}", reply.reason);
        reply.payment_id.unwrap_or_default()
    }

    #[track_caller]
    pub fn await_status(&self, key: &str, status: Status) -> Reply {
        self.await_reply(&format!("{status} for {key}"), |reply| {
            reply.status == status && reply.key.as_ref().unwrap().idempotency_key == key
        })
    }

    pub fn statuses(&self) -> Vec<Status> {
        let replies = self.stack.replies();
        replies.iter().map(|reply| reply.status).collect()
    }

    /// Checks that the mock sent these secrets, and that no secret was stored, published or logged.
    #[track_caller]
    pub fn finish(self, sent: &[&str]) {
        self.stack.await_drained();
        for secret in sent {
            assert!(
                contains(&self.stripe.received(), secret),
                "{secret} was never sent"
            );
        }
        let logs = [self.earlier_logs.as_str(), &self.worker.log()].concat();
        let mut places = vec![
            ("the logs", logs.into_bytes()),
            ("Redis", self.redis.sent()),
        ];
        for role in ["commands", "replies", "dead-letters", "journal", "epochs"] {
            let records = self.stack.kafka.read(&self.stack.topic(role), |record| {
                let headers = record.headers.into_iter().map(|(_, value)| value);
                let parts = headers.chain([record.key, record.value]).flatten();
                Vec::from_iter(parts.flatten())
            });
            places.push((role, records.concat()));
        }
        for (place, bytes) in places {
            assert!(
                !bytes.is_empty() || place == "dead-letters",
                "{place} was not read"
            );
            for secret in [API_KEY, TOKEN, CLIENT_SECRET] {
                assert!(!contains(&bytes, secret), "{secret} is in {place}");
            }
        }
    }

    #[track_caller]
    fn await_reply(&self, what: &str, is_it: impl Fn(&Reply) -> bool) -> Reply {
        wait::for_some(what, || self.stack.replies().into_iter().find(&is_it))
    }
}

/// 19.99 USD by a card that works.
pub fn command(kind: &str, key: &str) -> Record {
    charge(key)
        .with("type", kind)
        .with("payment_method", "pm_card_visa")
}

pub fn about(payment_id: &str, kind: &str, key: &str) -> Record {
    command(kind, key).with("payment_id", payment_id)
}

pub fn cancel(payment_id: &str, key: &str) -> Record {
    let cancel = about(payment_id, "cancel", key);
    cancel
        .with("amount", Value::Null)
        .with("currency", Value::Null)
}

pub fn header_key(key: &str) -> String {
    KeyId::of(ACCOUNT, key).to_string()
}

type Pieces = Arc<Mutex<Vec<Vec<u8>>>>;

/// A proxy that keeps all that passes, so that a value counts even if it is deleted later.
struct Recorder {
    address: SocketAddr,
    sent: Pieces,
    received: Pieces,
}

impl Recorder {
    fn start(target: SocketAddr) -> Self {
        assert!(target.ip().is_loopback());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (sent, received) = (Pieces::default(), Pieces::default());
        let recorder = Self {
            address: listener.local_addr().unwrap(),
            sent: sent.clone(),
            received: received.clone(),
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Ok(server) = TcpStream::connect(target) {
                    relay(&client, &server, sent.clone());
                    relay(&server, &client, received.clone());
                }
            }
        });
        recorder
    }

    fn sent(&self) -> Vec<u8> {
        self.sent.lock().unwrap().concat()
    }

    fn received(&self) -> Vec<u8> {
        self.received.lock().unwrap().concat()
    }
}

fn relay(from: &TcpStream, to: &TcpStream, pieces: Pieces) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        let mut kept = pieces.lock().unwrap();
        let index = kept.len();
        kept.push(Vec::new());
        drop(kept);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            pieces.lock().unwrap()[index].extend(&buffer[..length]);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}

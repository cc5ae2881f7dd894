//! Workers and commands whose output nobody reads any more.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use crate::support::record::{ACCOUNT, charge};
use crate::support::stack::{Settings, Stack};
use crate::support::wait;
use crate::tools::file_of;

/// It is killed when dropped.
struct Unheard(Child);

impl Unheard {
    fn start(stack: &Stack, arguments: &[&str], settings: Settings) -> Self {
        let mut payonce = Command::new(env!("CARGO_BIN_EXE_payonce"));
        stack.configure(&mut payonce, settings);
        let closed = || std::io::pipe().unwrap().1;
        let payonce = payonce.args(arguments).stdout(closed()).stderr(closed());
        Self(payonce.spawn().unwrap())
    }

    fn exit_code(mut self) -> Option<i32> {
        wait::for_some("its exit", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Unheard {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn commands_finish_their_work_and_keep_their_exit_codes() {
    const ROWS: usize = 5000;
    let stack = Stack::start(&[]);
    let code = |arguments: &[&str]| Unheard::start(&stack, arguments, &[]).exit_code();
    let mut worker = Unheard::start(&stack, &["run"], &[]);
    let row = |index| format!("k-{index},{ACCOUNT},charge,5,USD\n");
    let rows: String = (0..ROWS).map(row).collect();
    let file = file_of(&format!(
        "idempotency_key,account,type,amount,currency\n{rows}"
    ));
    let file = file.path().to_str().unwrap();
    let publish = ["publish", file, "--created-at=now", "--wait"];

    assert_eq!(code(&publish), Some(0));
    assert_eq!(stack.charges(), ROWS);
    std::fs::write(file, charge("k-0").value.unwrap()).unwrap();
    assert_eq!(code(&publish), Some(1), "a conflict");
    assert_eq!(code(&["inspect", "k-0", "--account", ACCOUNT]), Some(0));
    assert_eq!(code(&["inspect", "other", "--account", ACCOUNT]), Some(1));
    for command in ["init", "list", "dead-letters", "rebuild", "replay"] {
        assert_eq!(code(&[command]), Some(0), "{command}");
    }
    let ledger = stack.sandbox.ledger();
    let twice = ledger.iter().chain(&ledger[..1]).enumerate();
    let rows = twice.map(|(index, row)| format!("p{index},{},5,USD,succeeded\n", row.key));
    let ledger = format!("id,key,amount,currency,status\n{}", String::from_iter(rows));
    std::fs::write(file, ledger).unwrap();
    let verify = ["verify", "--ledger", file, "--amounts=minor"];
    assert_eq!(code(&verify), Some(1), "a finding");
    assert!(worker.0.try_wait().unwrap().is_none());
}

#[test]
fn the_front_door_outlives_its_log() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
    let address = free.unwrap().to_string();
    let settings = [("serve.listen", &*address), ("serve.tokens", "shop=token")];
    let _door = Unheard::start(&stack, &["serve"], &settings);

    let mut stream = wait::for_some("the front door", || TcpStream::connect(&address).ok());
    let body = r#"{"amount": 450, "currency": "EUR"}"#;
    let request = format!(
        "POST /v1/payments HTTP/1.1\r\nHost: a\r\nConnection: close\r\nAuthorization: Bearer token\r\n\
         Idempotency-Key: k\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");
    assert_eq!(stack.charges(), 1);
}

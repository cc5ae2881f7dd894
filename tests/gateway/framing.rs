//! Where an HTTP/1.1 answer ends, and whether its connection may carry the next call.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join;
use payonce::config::GatewaySettings;
use payonce::gateway::{Answer, Gateway, HttpGateway, Request};
use payonce::payment::KeyId;
use payonce::payment::Status::Succeeded;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::rig::{SHORT_TIMEOUT, charge, doubt, not_run, run, said, settings, subject};

const OK: &str = "HTTP/1.1 200 OK\r\n";
/// 35 bytes, or 23 in hexadecimal.
const FIRST: &str = r#"{"id":"first","status":"succeeded"}"#;
const SECOND: &str =
    "HTTP/1.1 200 OK\r\ncontent-length: 36\r\n\r\n{\"id\":\"second\",\"status\":\"succeeded\"}";
const PAUSE: Duration = Duration::from_millis(50);

enum Step {
    Write(String),
    Drip(String),
    Pause,
    HangUp,
}

fn gateway_at(listener: &TcpListener) -> HttpGateway {
    let url = format!("http://{}/pay", listener.local_addr().unwrap());
    let settings = GatewaySettings {
        timeout: 5 * SHORT_TIMEOUT,
        ..settings(&url)
    };
    HttpGateway::new(&settings).unwrap()
}

async fn read_request(stream: &mut TcpStream) -> std::io::Result<()> {
    while stream.read_u8().await? != b'}' {}
    Ok(())
}

async fn answer_rightly(mut stream: TcpStream) {
    while read_request(&mut stream).await.is_ok() {
        stream.write_all(SECOND.as_bytes()).await.unwrap();
    }
}

/// The first call's answer, and whether the second call, which must get its own, used the same connection.
async fn two_calls(steps: Vec<Step>) -> (Answer, bool) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let gateway = gateway_at(&listener);
    let is_reused = Rc::new(Cell::new(true));
    let script = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        read_request(&mut stream).await.unwrap();
        // The client hangs up on some answers before their end.
        for step in steps {
            match step {
                Step::Write(text) => drop(stream.write_all(text.as_bytes()).await),
                Step::Drip(text) => {
                    for byte in text.bytes() {
                        drop(stream.write_u8(byte).await);
                        sleep(Duration::from_millis(1)).await;
                    }
                }
                Step::Pause => sleep(PAUSE).await,
                Step::HangUp => return,
            }
        }
        spawn_local(answer_rightly(stream));
    };
    let (first, ()) = join(charge(&gateway, "first", &|| true), script).await;
    sleep(PAUSE).await;
    let noted = is_reused.clone();
    spawn_local(async move {
        let (stream, _) = listener.accept().await.unwrap();
        noted.set(false);
        answer_rightly(stream).await;
    });
    let second = said(charge(&gateway, "second", &|| true).await, Succeeded);
    assert_eq!(second.payment_id.as_deref(), Some("second"));
    (first, is_reused.get())
}

async fn succeeds(steps: Vec<Step>) -> bool {
    let (first, is_reused) = two_calls(steps).await;
    assert_eq!(said(first, Succeeded).payment_id.as_deref(), Some("first"));
    is_reused
}

fn sized(head: &str) -> String {
    format!("{head}Content-Length: 35\r\n\r\n{FIRST}")
}

fn chunked(head: &str, end: &str) -> String {
    let (start, rest) = FIRST.split_at(9);
    format!("{head}Transfer-Encoding: Chunked,\r\n\r\n9;a=b\r\n{start}\r\n001A\r\n{rest}\r\n{end}")
}

#[test]
fn every_lawful_framing_is_read_whole_or_byte_by_byte() {
    run(async {
        for (answer, stays_open) in [
            (sized(OK), true),
            (sized("HTTP/1.1 200\r\ncontent-length: 35, 35\r\n"), true),
            (
                sized(&format!(
                    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 \r\nlink: a\r\n\r\n{OK}"
                )),
                true,
            ),
            (chunked(OK, "0\r\n\r\n"), true),
            (chunked(OK, "0\r\nchecksum: 1\r\n\r\n"), true),
            (sized("HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\n"), true),
            (sized("HTTP/1.0 200 OK\r\n"), false),
            (sized(&format!("{OK}connection: upgrade, Close\r\n")), false),
            (
                chunked(&format!("{OK}content-length: 3\r\n"), "0\r\n\r\n"),
                false,
            ),
        ] {
            for step in [Step::Write, Step::Drip] {
                assert_eq!(
                    succeeds(vec![step(answer.clone())]).await,
                    stays_open,
                    "{answer}"
                );
            }
        }
        let until_close = Step::Drip(format!("{OK}\r\n{FIRST}"));
        assert!(!succeeds(vec![until_close, Step::HangUp]).await);
    });
}

#[test]
fn bytes_after_an_answer_never_pass_for_the_next_one() {
    run(async {
        assert!(!succeeds(vec![Step::Write(sized(OK).repeat(2))]).await);
        let again = || Step::Write(sized(OK));
        assert!(!succeeds(vec![again(), Step::Pause, again()]).await);
        assert!(!succeeds(vec![again(), Step::HangUp]).await);
        for (more, stays_open) in [("", true), ("content-length: 35\r\n", false)] {
            let no_body = Step::Write(format!("HTTP/1.1 204 \r\n{more}\r\n"));
            let (first, is_reused) = two_calls(vec![no_body]).await;
            doubt(first, "204");
            assert_eq!(is_reused, stays_open);
        }
    });
}

#[test]
fn a_broken_or_huge_answer_is_doubt_and_ends_its_connection() {
    run(async {
        let chunks = format!("{OK}transfer-encoding: chunked\r\n\r\n");
        let large = " ".repeat(600_000);
        for (answer, words) in [
            (String::new(), "closed"),
            ("HTTP/1.1 200 OK\r\ncontent-".into(), "closed"),
            (format!("{OK}content-length: 36\r\n\r\n{FIRST}"), "closed"),
            (chunked(OK, ""), "closed"),
            (chunked(OK, "0\r\n"), "closed"),
            (chunked(OK, "\r\n\r\n"), "malformed"),
            (format!("{chunks}22\r\n{FIRST}\r\n0\r\n\r\n"), "malformed"),
            (FIRST.into(), "malformed"),
            (sized("HTTP/1.1 101 \r\n"), "malformed"),
            (
                sized(&format!("{OK}{}", "a: b\r\n".repeat(128))),
                "too many headers",
            ),
            (sized(&format!("{OK}a: b{large}c\r\n")), "too many headers"),
            (
                sized(&format!("{OK}content-length: 3\r\n")),
                "not one number",
            ),
            (
                format!("{OK}content-length: +35\r\n\r\n{FIRST}"),
                "not one number",
            ),
            (format!("{OK}content-length: 1048577\r\n\r\n"), "1 MiB"),
            (format!("{chunks}ffffffffffffffff\r\n"), "1 MiB"),
            (
                format!("{chunks}{}", format!("927c0\r\n{large}\r\n").repeat(2)),
                "1 MiB",
            ),
            (format!("{OK}\r\n{FIRST}{large}{large}"), "1 MiB"),
        ] {
            let (first, is_reused) = two_calls(vec![Step::Write(answer), Step::HangUp]).await;
            doubt(first, words);
            assert!(!is_reused);
        }
    });
}

#[test]
fn an_answer_counts_though_the_server_never_reads_the_request() {
    run(async {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(2).unwrap();
        let gateway = gateway_at(&listener);
        // More than the kernel's buffers take.
        let request = Request {
            id: KeyId::of("shop", "key"),
            subject: &subject("key"),
            body: &Bytes::from(vec![b' '; 32 << 20]),
        };
        let mut unread = Vec::new();
        for _ in 0..2 {
            let refuse = async {
                let (mut stream, _) = listener.accept().await.unwrap();
                stream.read_u8().await.unwrap();
                let refusal = b"HTTP/1.1 401 \r\ncontent-length: 0\r\n\r\n";
                stream.write_all(refusal).await.unwrap();
                unread.push(stream);
            };
            let both = join(gateway.call(request, &|| true), refuse);
            let (answer, ()) = tokio::time::timeout(10 * SHORT_TIMEOUT, both)
                .await
                .unwrap();
            not_run(answer, "401");
        }
    });
}

#[test]
fn a_request_goes_on_after_the_head_of_its_answer() {
    run(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway = gateway_at(&listener);
        let mut body = vec![b' '; 32 << 20];
        body.push(b'}');
        let request = Request {
            id: KeyId::of("shop", "key"),
            subject: &subject("key"),
            body: &body.into(),
        };
        let serve = async {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            stream.read_u8().await.unwrap();
            let head = format!("{OK}content-length: 35\r\n\r\n");
            stream.write_all(head.as_bytes()).await.unwrap();
            sleep(PAUSE).await;
            let mut rest = Vec::new();
            stream.read_until(b'}', &mut rest).await.unwrap();
            assert!(rest.ends_with(b"}"));
            stream.write_all(FIRST.as_bytes()).await.unwrap();
        };
        let (answer, ()) = join(gateway.call(request, &|| true), serve).await;
        said(answer, Succeeded);
    });
}

#[test]
fn a_success_counts_only_once_the_whole_request_has_left() {
    run(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway = gateway_at(&listener);
        let mut body = vec![b' '; 32 << 20];
        body.push(b'}');
        let request = Request {
            id: KeyId::of("shop", "key"),
            subject: &subject("key"),
            body: &body.into(),
        };
        let answer_early = async |reads_on: bool| {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            stream.read_u8().await.unwrap();
            let answer = format!("{OK}connection: close\r\ncontent-length: 35\r\n\r\n{FIRST}");
            stream.write_all(answer.as_bytes()).await.unwrap();
            sleep(PAUSE).await;
            let mut rest = Vec::new();
            if reads_on {
                stream.read_until(b'}', &mut rest).await.unwrap();
            }
            rest.ends_with(b"}")
        };
        let (answer, has_it_all) = join(gateway.call(request, &|| true), answer_early(true)).await;
        assert!(has_it_all);
        said(answer, Succeeded);
        let (answer, _) = join(gateway.call(request, &|| true), answer_early(false)).await;
        doubt(answer, "broke off");
    });
}

#[test]
fn an_idle_connection_is_closed_without_another_call() {
    run(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway = HttpGateway::new(&GatewaySettings {
            idle_timeout: PAUSE,
            ..settings(&format!("http://{}/", listener.local_addr().unwrap()))
        });
        let gateway = gateway.unwrap();
        let until_closed = async { answer_rightly(listener.accept().await.unwrap().0).await };
        let both = join(charge(&gateway, "key", &|| true), until_closed);
        let (answer, ()) = tokio::time::timeout(10 * SHORT_TIMEOUT, both)
            .await
            .unwrap();
        said(answer, Succeeded);
    });
}

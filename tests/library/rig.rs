//! A program that embeds a worker, and an effect that counts its runs.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use payonce::payment::Status;
use payonce::{Call, Deduplication, Effect, Outcome, Settings, WorkerError};
use tempfile::NamedTempFile;
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use crate::support::stack::Stack;
use crate::support::wait;

/// The stack's settings, without its HTTP gateway.
pub fn settings_file(stack: &Stack) -> NamedTempFile {
    let mut program = Command::new("true");
    stack.configure(&mut program, &[]);
    let path = program.get_envs().find_map(|(_, value)| value).unwrap();
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().filter(|line| !line.starts_with("gateway.url"));
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, lines.collect::<Vec<_>>().join("\n")).unwrap();
    file
}

pub fn settings(stack: &Stack) -> Settings {
    Settings::from_sources(Some(settings_file(stack).path()), std::iter::empty()).unwrap()
}

pub fn statuses(stack: &Stack, key: &str) -> Vec<Status> {
    let replies = stack.replies().into_iter();
    let ours = replies.filter(|reply| reply.key.as_ref().unwrap().idempotency_key == key);
    ours.map(|reply| reply.status).collect()
}

pub struct Program {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<(), WorkerError>>,
}

impl Program {
    pub fn start(stack: &Stack, effect: impl Effect) -> Self {
        Self::start_on(Builder::new_current_thread(), stack, effect)
    }

    pub fn start_on(mut flavour: Builder, stack: &Stack, effect: impl Effect) -> Self {
        let runtime = flavour.enable_all().build().unwrap();
        let settings = settings(stack);
        let (stop, stopped) = oneshot::channel();
        let worker = async move { payonce::run_worker(&settings, effect, stopped).await };
        let thread = std::thread::spawn(move || runtime.block_on(runtime.spawn(worker)).unwrap());
        Self { stop, thread }
    }

    #[track_caller]
    pub fn stop(self) {
        self.stop.send(()).unwrap();
        wait::until("the program to end", || self.thread.is_finished());
        self.thread.join().unwrap().unwrap();
    }
}

/// Behaves as each key's name says.
#[derive(Clone, Default)]
pub struct Scripted<const LOOKS_UP: bool = false> {
    pub deduplication: Option<Deduplication>,
    /// A key named `blocks` waits for it, and gives its thread to nobody meanwhile.
    pub obstacle: Arc<Mutex<()>>,
    pub events: Arc<Mutex<Vec<String>>>,
}

impl<const LOOKS_UP: bool> Scripted<LOOKS_UP> {
    /// A key's own name is the event of its run.
    pub fn count(&self, event: &str) -> usize {
        let events = self.events.lock().unwrap();
        events.iter().filter(|noted| *noted == event).count()
    }

    fn note(&self, event: &str) {
        self.events.lock().unwrap().push(event.into());
    }
}

struct OnDrop<Action: Fn()>(Action);

impl<Action: Fn()> Drop for OnDrop<Action> {
    fn drop(&mut self) {
        self.0()
    }
}

impl<const LOOKS_UP: bool> Effect for Scripted<LOOKS_UP> {
    const LOOKS_UP: bool = LOOKS_UP;

    async fn run(&self, call: &Call) -> Outcome {
        let key = call.key();
        self.note(key);
        let _end = OnDrop(|| self.note(&format!("{key} ended")));
        match (key, self.count(key)) {
            ("declines", _) => return Outcome::Declined("€".repeat(1 << 20)),
            ("is-away", 1 | 2) => return Outcome::NotRun("no connection".into()),
            (_, 1) if key.starts_with("doubts") => return Outcome::Doubt("no answer".into()),
            ("panics", _) => panic!("card 4242"),
            ("hangs", _) => std::future::pending().await,
            ("blocks", _) => drop(self.obstacle.lock()),
            _ => {}
        }
        // Only the program's runtime can end this.
        tokio::time::sleep(Duration::from_millis(5)).await;
        Outcome::Done(Some(format!("receipt of {key}")))
    }

    async fn look_up(&self, call: &Call) -> Option<Outcome> {
        self.note(&format!("{} looked up", call.key()));
        match call.key() {
            "doubts" => Some(Outcome::Done(Some("found".into()))),
            "panics" => panic!("again"),
            _ => Some(Outcome::NotRun("not found".into())),
        }
    }

    fn deduplication(&self) -> Option<Deduplication> {
        self.deduplication.clone()
    }
}

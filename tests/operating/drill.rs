//! A night on call, with the commands as they stand in docs/runbook.md.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use payonce::payment::Status::{Failed, Succeeded, Unknown};
use payonce::sandbox::{Behaviour, Hold, Options};
use tempfile::TempDir;

use crate::support::process::Process;
use crate::support::record::charges;
use crate::support::redis::{Flavor, Server};
use crate::support::stack::Stack;
use crate::support::{admin, wait};
use crate::tools::await_stall;

const RUNBOOK: &str = include_str!("../../docs/runbook.md");
const IN_DOUBT: &str = r#"payonce_open_keys{status="unknown"}"#;
/// The key in the runbook's examples. Its call never reaches the gateway's books.
const LOST: &str = "order-17";

/// The lines of a section's code blocks, and its inline commands.
fn commands_under(heading: &str) -> Vec<&'static str> {
    let (_, rest) = RUNBOOK.split_once(&format!("\n## {heading}\n")).unwrap();
    let section = rest.split("\n## ").next().unwrap();
    let code = section.split('`').skip(1).step_by(2);
    let lines = code.flat_map(str::lines).map(str::trim);
    lines
        .filter(|line| line.starts_with("payonce ") || line.starts_with("redis-cli "))
        .collect()
}

struct Terminal<'a> {
    stack: &'a Stack,
    folder: &'a TempDir,
    redis: &'a Server,
}

impl Terminal<'_> {
    /// Runs the section's first command that has these words, and returns what it printed.
    #[track_caller]
    fn enter(&self, heading: &str, words: &str) -> String {
        let mut commands = commands_under(heading).into_iter();
        let line = commands.find(|line| line.contains(words));
        self.enter_line(line.expect("the runbook has the command"), 0)
    }

    #[track_caller]
    fn enter_line(&self, line: &str, code: i32) -> String {
        let binaries = Path::new(env!("CARGO_BIN_EXE_payonce")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        self.stack.configure(&mut shell, &[]);
        (shell.args(["-c", line]).current_dir(self.folder))
            .env("PATH", path)
            .env("USER", "on-call")
            .env("REDIS_URL", self.redis.url());
        let mut shell = Process::start(&mut shell);
        assert_eq!(shell.await_exit(), code, "{line}: {}", shell.log());
        shell.log()
    }
}

/// The highest value that any worker reports.
fn metric(workers: &[Process], series: &str) -> f64 {
    let values = workers.iter().map(|worker| admin::total(worker, series));
    values.fold(0.0, f64::max)
}

#[test]
fn the_runbook_leads_from_a_gateway_that_times_out_to_a_pass() {
    let (redis, folder) = (Server::start(Flavor::System), TempDir::new().unwrap());
    let settings = [
        ("redis.url", &*redis.url()),
        ("kafka.partitions", "2"),
        ("gateway.concurrency", "32"),
        ("gateway.timeout", "2s"),
        ("gateway.lands_within", "1s"),
    ];
    let sandbox = Options {
        ledger: Some(folder.path().join("ledger.jsonl")),
        ..Options::default()
    };
    let stack = &Stack::bare(&settings, sandbox);
    stack.succeed(&["init"]);
    let terminal = Terminal {
        stack,
        folder: &folder,
        redis: &redis,
    };
    let workers = stack.workers::<2>();
    let (calm, rush) = (charges("calm", 100, 2), charges("order", 400, 2));
    stack.send(&calm);
    stack.await_drained();
    assert_eq!(metric(&workers, IN_DOUBT), 0.0);

    let never = Hold::new();
    stack.script(move |call| match call.command.idempotency_key == LOST {
        true => Behaviour::succeed().hold_booking(&never),
        false => Behaviour::succeed().never_answer(),
    });
    stack.send(&rush);
    wait::until("the alert's metric", || metric(&workers, IN_DOUBT) > 0.0);

    let steps = commands_under("PayonceKeysInDoubt");
    let [pause, list, dry_run, resolve, resume, verify] = steps[..] else {
        panic!("the drill does not follow {steps:?}");
    };
    terminal.enter_line(pause, 0);
    for worker in &workers {
        await_stall(worker, "paused");
    }
    assert!(terminal.enter_line(list, 0).contains("unknown"));
    wait::until("the calls under way to end", || {
        stack.reply_count() == stack.calls().len()
    });
    let called = stack.calls().len();
    let parked = called - calm.len();
    assert!((32..rush.len()).contains(&parked), "{parked} parked");
    stack.script(|_| Behaviour::succeed());

    // Both exit with 1, as the ledger lacks one key.
    terminal.enter_line(dry_run, 1);
    assert_eq!(stack.reply_count(), called);
    terminal.enter_line(resolve, 1);
    assert_eq!(stack.reply_count(), called + parked - 1);
    let left = terminal.enter_line(list, 0);
    assert_eq!(left.matches("order-").count(), 1, "{left}");
    let story = terminal.enter("Was this customer charged?", LOST);
    assert!(story.contains("unknown"), "{story}");
    wait::throughout(Duration::from_secs(2), "no call in the pause", || {
        stack.calls().len() == called
    });

    terminal.enter_line(resume, 0);
    terminal.enter("PayonceOldOpenKey", "--not-charged");
    stack.await_drained();
    assert!(redis.query::<u64>("DBSIZE") >= 500);
    terminal.enter("Replacing Redis", "FLUSHDB");
    let commands_run: String = redis.query("INFO commandstats");
    assert!(commands_run.contains("cmdstat_flushdb:calls=1,"));
    stack.send(&[calm, rush].concat());

    let history = stack.finish();
    assert!(metric(&workers, "payonce_rebuilds_total") >= 1.0);
    assert_eq!((history.calls.len(), stack.charges()), (500, 499));
    assert_eq!(history.statuses_for(LOST), [Unknown, Failed, Failed]);
    assert_eq!(
        history.statuses_for("order-0"),
        [Unknown, Succeeded, Succeeded]
    );
    assert!(terminal.enter_line(verify, 0).contains("pass:"));
    wait::until("the alert to end", || metric(&workers, IN_DOUBT) == 0.0);
}

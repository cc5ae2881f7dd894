//! Starting and stopping.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use payonce::payment::Status::Succeeded;
use payonce::{Settings, WorkerError, run_worker};

use crate::rig::{Program, Scripted, settings, statuses};
use crate::support::process::Process;
use crate::support::record::charge;
use crate::support::stack::Stack;
use crate::support::wait;

#[test]
fn settings_that_cannot_hold_are_refused_by_name() {
    let stack = Stack::bare(&[], Default::default());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let refuses = |name: &str, change: fn(&mut Settings)| {
        let mut settings = settings(&stack);
        change(&mut settings);
        let result = runtime.block_on(run_worker(&settings, <Scripted>::default(), async {}));
        let is_named =
            matches!(&result, Err(WorkerError::Misconfigured(text)) if text.contains(name));
        assert!(is_named, "{name}: {result:?}");
    };
    refuses("concurrency", |it| it.gateway.concurrency = 0);
    refuses("concurrency", |it| it.gateway.concurrency = 5000);
    refuses("only_account", |it| {
        it.gateway.only_account = Some("shop".into())
    });
    refuses("deduplicates_for", |it| {
        it.gateway.deduplicates_for = Some(Duration::from_hours(1));
    });
}

#[test]
fn a_stop_waits_for_the_effect_under_way() {
    let stack = Stack::start(&[]);
    let effect: Scripted = Scripted::default();
    let obstacle = effect.obstacle.lock().unwrap();
    let program = Program::start(&stack, effect.clone());
    stack.send(&[charge("blocks")]);
    wait::until("the effect", || effect.count("blocks") == 1);
    let stopping = std::thread::spawn(|| program.stop());
    wait::throughout(Duration::from_secs(1), "a drain", || {
        !stopping.is_finished()
    });
    drop(obstacle);
    stopping.join().unwrap();

    assert_eq!(statuses(&stack, "blocks"), [Succeeded]);
    stack.await_drained();
}

#[test]
fn a_dropped_worker_lets_go_of_its_effect_and_the_next_takes_over() {
    let stack = Stack::start(&[]);
    let (first, second): (Scripted, Scripted) = Default::default();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (settings, effect) = (settings(&stack), first.clone());
    runtime.spawn(async move { run_worker(&settings, effect, std::future::pending::<()>()).await });
    stack.send(&[charge("early")]);
    stack.await_replies(1);
    drop(runtime);

    stack.send(&[charge("early"), charge("late")]);
    wait::until("the worker's end", || Arc::strong_count(&first.events) == 1);
    let program = Program::start(&stack, second.clone());
    stack.await_drained();
    program.stop();
    assert_eq!((first.count("early"), first.count("late")), (1, 0));
    assert_eq!((second.count("early"), second.count("late")), (0, 1));
}

/// The threads of other tests would be counted too, so it runs again in a process of its own.
#[test]
fn no_kafka_thread_outlives_the_worker() {
    if std::env::var_os("ALONE").is_none() {
        let mut this_test = Command::new(std::env::current_exe().unwrap());
        this_test.arg("no_kafka_thread_outlives").env("ALONE", "1");
        let mut alone = Process::start(&mut this_test);
        assert_eq!(alone.await_exit(), 0);
        return assert!(alone.log().contains("1 passed"));
    }
    let kafka_threads = || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let names = threads.flat_map(|thread| std::fs::read(thread.path().join("comm")));
        names.filter(|name| name.starts_with(b"kafka-")).count()
    };
    let stack = Stack::start(&[]);
    let program = Program::start(&stack, <Scripted>::default());
    stack.send(&[charge("key")]);
    stack.await_replies(1);
    assert!(kafka_threads() > 1);
    program.stop();
    // The last one reports as it ends, so it may still be listed.
    assert!(kafka_threads() <= 1);
}

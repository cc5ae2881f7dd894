//! A panic in one command's task. No input causes one, so the worker gets a gateway that panics.

use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use payonce::config::Settings;
use payonce::gateway::{Abilities, Answer, Gateway, HttpGateway, Request};
use payonce::kafka::Cluster;
use payonce::keys::{Backends, system_clock};
use payonce::payment::Outcome;
use payonce::payment::Status::{Succeeded, Unknown};
use payonce::store::RedisStore;
use payonce::worker::{self, Parts};

use crate::support::process::Process;
use crate::support::record::charge;
use crate::support::stack::Stack;

/// Set when this test binary runs as the faulty worker.
const AS_WORKER: &str = "RUN_AS_PANICKING_WORKER";

#[test]
fn a_panic_stops_the_worker_and_pins_no_offset() {
    if std::env::var_os(AS_WORKER).is_some() {
        let result = run_worker();
        eprintln!("{result:?}");
        // SAFETY: it only ends the process. A plain exit would free OpenSSL under Kafka's threads.
        unsafe { nix::libc::_exit(result.is_err().into()) }
    }
    let stack = Stack::start(&[]);
    stack.send(&["before", "poison", "after"].map(|key| charge(key).keyed("customer")));
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    stack.configure(&mut this_test, &[]);
    let name = std::thread::current().name().unwrap().to_owned();
    this_test
        .args([&name, "--exact", "--nocapture"])
        .env(AS_WORKER, "1");
    let mut faulty = Process::start(&mut this_test);
    assert_eq!(faulty.await_exit(), 1);
    assert!(faulty.log().contains("a bug after the charge"));
    assert!(faulty.log().contains("a task panicked"));
    assert!(stack.committed(0) <= 1);

    let _worker = stack.worker();
    let history = stack.finish();
    assert_eq!(history.statuses_for("poison"), [Unknown]);
    assert_eq!(history.statuses_for("after"), [Succeeded]);
    assert_eq!(stack.calls(), ["before", "poison", "after"]);
}

fn run_worker() -> anyhow::Result<()> {
    let settings = Settings::load(Some(std::env::var("PAYONCE_CONFIG")?.as_ref()))?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    // Never dropped, as in the binary: dropping a Kafka client can block.
    let tasks = std::mem::ManuallyDrop::new(tokio::task::LocalSet::new());
    tasks.block_on(&runtime, async {
        let cluster = Cluster::new(&settings)?;
        let parts = Parts {
            backends: Backends {
                store: Rc::new(RedisStore::new(&settings.name, &settings.redis)?),
                logs: cluster.logs()?,
                wall_clock: system_clock(),
                worker_id: fastrand::u64(..),
                lease: settings.keys.lease,
            },
            group: cluster.join(Duration::from_secs(5))?,
            publisher: cluster.publisher()?,
            gateway: Rc::new(Panicking(HttpGateway::new(&settings.gateway)?)),
            mapping: settings.commands.clone(),
            concurrency: settings.gateway.concurrency,
            shutdown_grace: Duration::from_secs(5),
        };
        Ok(worker::run(parts, Rc::default(), std::future::pending()).await?)
    })
}

struct Panicking(HttpGateway);

#[async_trait(?Send)]
impl Gateway for Panicking {
    fn abilities(&self) -> Abilities {
        self.0.abilities()
    }

    async fn call(&self, request: Request<'_>, may_send: &dyn Fn() -> bool) -> Answer {
        let answer = self.0.call(request, may_send).await;
        assert!(&*request.subject.key != "poison", "a bug after the charge");
        answer
    }

    async fn look_up(&self, request: Request<'_>, payment_id: Option<&str>) -> Option<Outcome> {
        self.0.look_up(request, payment_id).await
    }

    async fn seems_healthy(&self) -> bool {
        self.0.seems_healthy().await
    }
}

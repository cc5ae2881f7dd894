//! A primary is killed under load, in each deployment of each server.

use std::time::Duration;

use payonce::payment::Status::Succeeded;
use payonce::sandbox::{Behaviour, Hold};

use crate::evidence::{epoch, stack_on};
use crate::support::record::charges;
use crate::support::redis::{Cluster, Flavor, Sentinel, Server};
use crate::support::scripting::Scripting;

fn survives(redis_url: &str, fail_over: impl FnOnce()) {
    let stack = stack_on(
        redis_url,
        &[("kafka.partitions", "2"), ("gateway.concurrency", "16")],
    );
    // Some calls span the whole failover, however fast the others are.
    let hold = Hold::new();
    let spanning = Behaviour::succeed().hold_answer(&hold);
    stack.script(move |call| match call.arrival {
        190..200 => spanning.clone(),
        _ => Behaviour::succeed().answer_after(Duration::from_millis(20)),
    });
    let _workers = stack.workers::<2>();
    let commands = charges("key", 800, 2);
    stack.send(&commands);
    stack.await_calls(200);
    let before = epoch(&stack);
    fail_over();
    hold.release();
    stack.await_drained();
    stack.send(&commands);

    let history = stack.finish();
    assert!(epoch(&stack) > before);
    assert_eq!(history.tally(), [(Succeeded, 1600)]);
    assert_eq!(history.calls.len(), 800);
}

fn restart(flavor: Flavor) {
    let mut server = Server::start(flavor);
    survives(&server.url(), || server.restart());
}

fn sentinel(flavor: Flavor) {
    let mut sentinel = Sentinel::start(flavor);
    survives(&sentinel.url(), || {
        sentinel.primary.kill();
        sentinel.failover();
    });
}

fn cluster(flavor: Flavor) {
    let mut cluster = Cluster::start(flavor);
    cluster.add_replica();
    survives(&cluster.url(), || {
        cluster.primaries[0].kill();
        cluster.failover();
    });
}

macro_rules! on_each_server {
    ($($deployment:ident),*) => {$(
        mod $deployment {
            use super::{Flavor, $deployment};

            #[test]
            fn system_redis() {
                $deployment(Flavor::System);
            }

            #[test]
            #[ignore = "needs Redis 8: run make test-all"]
            fn redis_8() {
                $deployment(Flavor::Redis8);
            }

            #[test]
            #[ignore = "needs Valkey: run make test-all"]
            fn valkey() {
                $deployment(Flavor::Valkey);
            }
        }
    )*};
}

on_each_server!(restart, sentinel, cluster);

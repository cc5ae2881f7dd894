//! The Rust client, called as wrk calls the front door: from one thread, each caller in a closed loop.

use std::time::Instant;

use payonce::{Client, Intent, Settings, Status};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::{ACCOUNT, Batch, Pace};
use crate::bed::Bed;
use crate::meter::Run;
use crate::support::{self, wait::PATIENCE};

pub struct Caller {
    client: Client,
    runtime: Runtime,
}

impl Caller {
    pub fn connect(bed: &Bed) -> Self {
        let mut settings = Settings::default();
        bed.name().clone_into(&mut settings.name);
        settings.kafka.brokers = support::kafka_brokers();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(Client::connect(&settings)).unwrap();
        Self { client, runtime }
    }

    pub fn drive(&self, pace: Pace) -> Batch {
        let began = Instant::now();
        let _context = self.runtime.enter();
        let callers = JoinSet::from_iter((0..pace.callers).map(|first| {
            let client = self.client.clone();
            async move {
                let mut paid = Vec::new();
                for _ in (first..pace.requests).step_by(pace.callers) {
                    let sent = Instant::now();
                    paid.push((pay(&client).await, sent.elapsed()));
                }
                paid
            }
        }));
        let paid = tokio::time::timeout(PATIENCE, callers.join_all());
        let paid = self.runtime.block_on(paid).expect("a reply is missing");
        let run = Run {
            per_second: pace.requests as f64 / began.elapsed().as_secs_f64(),
            ..Run::default()
        };
        let (keys, latencies): (_, Vec<_>) = paid.into_iter().flatten().unzip();
        Batch {
            keys,
            run: run.with_latencies(latencies.into_iter()),
        }
    }
}

/// Returns the key.
async fn pay(client: &Client) -> String {
    let charge = Intent::charge(ACCOUNT, 1999, "USD").payment_method("pm_000001");
    let intent = charge.build().unwrap();
    let sent = client.publish(&intent).await.unwrap();
    let reply = sent.final_reply().await.unwrap();
    assert_eq!(reply.status, Status::Succeeded);
    intent.key().into()
}

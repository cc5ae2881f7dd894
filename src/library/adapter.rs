//! An [`Effect`] as the worker's gateway.

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::threads::Threads;
use super::{Call, Deduplication, Effect, Outcome};
use crate::gateway::{Abilities, Answer, Gateway, Pace, Refusal, Request};
use crate::payment::{self, Status};

/// An outcome that outgrew a Kafka record could never be journalled.
const LONGEST_TEXT_BYTES: usize = 1024;

pub struct Adapter<E> {
    pub effect: Arc<E>,
    pub deduplication: Option<Deduplication>,
    pub threads: Threads,
    pub pace: Rc<Pace>,
}

#[async_trait(?Send)]
impl<E: Effect> Gateway for Adapter<E> {
    fn abilities(&self) -> Abilities {
        let declared = self.deduplication.as_ref();
        Abilities {
            identity: identity(declared.map_or("", |declared| &declared.system)),
            deduplicates_for: declared.map(|declared| declared.window),
            looks_up: E::LOOKS_UP,
            timeout: self.threads.longest(),
        }
    }

    fn pace(&self) -> Rc<Pace> {
        self.pace.clone()
    }

    async fn call(&self, request: Request<'_>, may_send: &dyn Fn() -> bool) -> Answer {
        let (effect, call) = (self.effect.clone(), Call::of(request));
        let run = async move || effect.run(&call).await;
        let (Ok(outcome) | Err(outcome)) = self.threads.run(may_send, run).await;
        answer(outcome)
    }

    async fn look_up(&self, request: Request<'_>, _: Option<&str>) -> Option<payment::Outcome> {
        let (effect, call) = (self.effect.clone(), Call::of(request));
        let look_up = async move || effect.look_up(&call).await;
        match answer(self.threads.run(&|| true, look_up).await.ok()??) {
            Answer::Said(outcome) => Some(outcome),
            _ => None,
        }
    }

    async fn seems_healthy(&self) -> bool {
        true
    }
}

/// Never change this hash: keys in doubt are stored with it.
fn identity(system: &str) -> u64 {
    let digest = Sha256::digest(format!("effect {system}"));
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn answer(outcome: Outcome) -> Answer {
    match outcome {
        Outcome::Done(id) => Answer::Said(payment::Outcome {
            status: Status::Succeeded,
            payment_id: id.map(cut),
            reason: None,
            result: None,
        }),
        Outcome::Declined(reason) => {
            Answer::Said(payment::Outcome::because(Status::Declined, cut(reason)))
        }
        Outcome::NotRun(cause) => Answer::NotRun(Refusal {
            cause: cut(cause),
            may_be_the_command: false,
            has_reached_it: true,
            retry_after: None,
        }),
        Outcome::Doubt(cause) => Answer::Doubt(cut(cause)),
    }
}

fn cut(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(LONGEST_TEXT_BYTES));
    text
}

//! Records an outcome from before payonce: the steps of a delivery, without the call and the reply.

use std::time::Duration;

use tokio::time::sleep;

use super::settle::{Held, Takeover};
use crate::keys::{Current, KeyRepository, Seen, Swapped};
use crate::payment::{Command, Outcome, ReturnAddress, Source};
use crate::protocol::{Claimant, EARLIER_CONSUMER, Note, Record, SavedCommand, Standing};
use crate::store::SlotResult;

/// No live import keeps a key this long.
const LONGEST_HOLD: Duration = Duration::from_mins(5);

/// The books must be kept. One importer must not be given the same key twice at once.
pub struct Importer<'a> {
    pub keys: &'a KeyRepository,
    pub who: &'a str,
    pub reason: &'a str,
}

impl Importer<'_> {
    /// `None` once the outcome is recorded. Otherwise the record that the key had, which is left alone.
    pub async fn import(&self, command: &Command, outcome: &Outcome) -> Option<Record> {
        let (repository, id) = (self.keys, command.id);
        let mut seen: Option<Seen> = None;
        loop {
            let current = repository.trusted().await;
            let record = seen.as_ref().map(|seen| &seen.value);
            let held = match (Standing::of(record, command.fingerprint, outcome), &seen) {
                (Standing::Free, _) => self.claim(&current, command, seen.as_ref()).await,
                (Standing::Begun, Some(begun)) => self.take_over(&current, command, begun).await,
                _ => return seen.map(|seen| seen.value),
            };
            if let Some(held) = held {
                let stands = self.conclude(held, command, outcome).await;
                let standing = Standing::of(Some(&stands), command.fingerprint, outcome);
                return (standing != Standing::Agrees).then_some(stands);
            }
            seen = repository.read(id.0).await;
        }
    }

    /// A claim whose epoch ended is not released: a retry could run in the gap.
    async fn claim(
        &self,
        current: &Current,
        command: &Command,
        released: Option<&Seen>,
    ) -> Option<Held> {
        let (repository, id) = (self.keys, command.id);
        let claimant = self.claimant(current);
        let claim = Seen::new(claimant.claim(
            command,
            released.map(|seen| &seen.value),
            claimant.now_ms,
            repository.journal_position(current, id),
        ));
        match repository
            .write_slot(current.number, claim.replacing(id, released, current))
            .await
        {
            Swapped::Done(SlotResult::Written) => {}
            Swapped::Done(SlotResult::Full) => {
                repository.await_room().await;
                return None;
            }
            Swapped::Done(SlotResult::Found(_)) | Swapped::TooLate => return None,
        }
        let receipt = repository
            .journal(current, id, &claim.value, self.note(command))
            .await;
        (receipt.epoch == current.number).then(|| Held::new(id, claim, receipt.offset, None))
    }

    async fn take_over(&self, current: &Current, command: &Command, begun: &Seen) -> Option<Held> {
        let (claimant, open) = (self.claimant(current), begun.value.open()?);
        if !claimant.holds(&begun.value) && !self.keys.holder_is_gone(open, LONGEST_HOLD).await {
            sleep(Duration::from_millis(100)).await;
            return None;
        }
        let takeover = claimant.take_over(&begun.value, open, None, false);
        match self
            .keys
            .take_over(current, command.id, begun, takeover, self.note(command))
            .await
        {
            Takeover::Held(held) => Some(*held),
            Takeover::Settled(_) | Takeover::Lost => None,
        }
    }

    async fn conclude(&self, mut held: Held, command: &Command, outcome: &Outcome) -> Record {
        let (repository, outcome) = (self.keys, outcome.clone());
        if outcome.status.is_final() {
            return repository
                .settle(held, outcome, None, Note::None, ())
                .await
                .value;
        }
        let address = ReturnAddress {
            source: Source::NOWHERE,
            key: Some(command.subject.record_key()),
            headers: Vec::new(),
        };
        // The earlier consumer's call may still be on its way.
        *held.sent_ms.get_mut() = repository.clock.latest_ms();
        repository
            .park(held, outcome, Some(SavedCommand::of(command, &address)))
            .await
            .value
    }

    fn claimant(&self, current: &Current) -> Claimant {
        Claimant {
            worker: self.keys.worker_id,
            task: 0,
            epoch: current.number,
            now_ms: self.keys.clock.earliest_ms(),
            patience_ms: 0,
            gateway: EARLIER_CONSUMER,
            deduplicates_for_ms: None,
        }
    }

    fn note(&self, command: &Command) -> Note<'static> {
        Note::Import {
            subject: Box::new(command.subject.clone()),
            who: self.who.into(),
            reason: self.reason.into(),
        }
    }
}

//! Fixes what a verification covers, in an order that makes live traffic harmless.

use std::path::PathBuf;
use std::time::Duration;

use crate::audit::ledger::{Ledger, LedgerOptions, LedgerRow, Stage};
use crate::audit::{AuditError, Bound, Span, fix_span};
use crate::config::Settings;
use crate::kafka::{Cluster, KafkaError, Logs, Topic};
use crate::payment::Kind;
use crate::protocol::{Epoch, millis};
use crate::worker::books::{Current, read_current};
use crate::worker::system_clock;

/// Allows for the clocks of Kafka, Redis and the gateway at the edges of the ledger's period.
pub const EDGE_MS: u64 = 5000;

pub struct Request {
    pub from: Bound,
    pub to: Bound,
    pub ledgers: Vec<PathBuf>,
    pub ledger_options: LedgerOptions,
    /// The period that the ledger covers. By default, that of `from` and `to`.
    pub ledger_from_ms: Option<u64>,
    pub ledger_to_ms: Option<u64>,
}

pub struct Scope {
    pub(super) checked_at_ms: u64,
    pub(super) from_ms: Option<u64>,
    pub(super) to_ms: Option<u64>,
    /// The commands that are verified.
    pub(super) range: Vec<Span>,
    /// What is read of each topic: a key's lifetime more on one side, and all there is on the other.
    pub(super) topics: Vec<Reading>,
    /// For each partition of commands. Every record below has had its reply, or never will.
    pub(super) committed: Vec<u64>,
    /// Absent if payonce has never run here, and some other consumer is being audited.
    pub(super) epoch: Option<Epoch>,
    pub(super) ledger: Option<Ledger>,
    ledger_from_ms: Option<u64>,
    ledger_to_ms: Option<u64>,
    /// How long before its charge a command may have been published.
    pub(super) max_age_ms: u64,
    pub(super) gaps: Vec<String>,
}

pub(super) struct Reading {
    pub topic: Topic,
    pub name: String,
    pub spans: Vec<Span>,
    /// Nothing before this time is read.
    pub from_ms: u64,
}

impl Scope {
    /// Each thing is fixed before those that must explain it. So a commit's replies, and a ledger
    /// row's command and claim, are always among what is read.
    pub async fn fix(request: &Request, settings: &Settings) -> Result<Self, AuditError> {
        let cluster = Cluster::new(settings)?;
        let logs = &*cluster.logs_to_read()?;
        let range = fix_span(&cluster, logs, Topic::Commands, &request.from, &request.to).await?;
        let ledger = (!request.ledgers.is_empty())
            .then(|| Ledger::open(&request.ledgers, &request.ledger_options));
        let (from_ms, to_ms) = (request.from.time_ms(), request.to.time_ms());
        let mut scope = Self {
            checked_at_ms: system_clock()(),
            from_ms,
            to_ms,
            range,
            topics: Vec::new(),
            committed: Vec::new(),
            epoch: None,
            ledger: ledger.transpose()?,
            ledger_from_ms: request.ledger_from_ms.or(from_ms),
            ledger_to_ms: request.ledger_to_ms.or(to_ms),
            max_age_ms: settings.keys.windows().max_age_ms,
            gaps: Vec::new(),
        };
        if request.ledger_options.stripe_ledger {
            scope.fetch_stripe_ledger(request, settings).await?;
        }
        scope.epoch = scope.usable_epoch(logs).await?;
        if let Some(epoch) = &scope.epoch
            && let Err(cause) = epoch.check_keys(&settings.commands)
        {
            (scope.gaps).push(format!(
                "Commands may be read under the wrong keys: {cause}."
            ));
        }
        let windows = scope
            .epoch
            .as_ref()
            .map_or(settings.keys.windows(), |epoch| epoch.windows);
        scope.max_age_ms = windows.max_age_ms;
        let from_ms = from_ms.map_or(0, |ms| ms.saturating_sub(windows.lifetime_ms()));
        let from = if from_ms == 0 {
            Bound::Earliest
        } else {
            Bound::Time { ms: from_ms }
        };
        let mut topics = vec![Topic::Commands];
        if scope.epoch.is_some() {
            let commits = cluster.committed().await?.into_iter();
            scope.committed = commits
                .map(|commit| commit.map_or(0, |commit| commit.offset))
                .collect();
            topics.extend([Topic::Journal, Topic::Replies]);
        }
        for topic in topics {
            let spans = fix_span(&cluster, logs, topic, &from, &Bound::Latest).await?;
            scope.topics.push(Reading {
                topic,
                name: logs.name(topic).into(),
                spans,
                from_ms,
            });
        }
        Ok(scope)
    }

    async fn fetch_stripe_ledger(
        &mut self,
        request: &Request,
        settings: &Settings,
    ) -> Result<(), AuditError> {
        // A key's other charge may lie outside the range, by as much as its lifetime.
        let lifetime_ms = settings.keys.windows().lifetime_ms();
        let earlier_ms = self.from_ms.map(|ms| ms.saturating_sub(lifetime_ms));
        self.ledger_from_ms = request.ledger_from_ms.or(earlier_ms);
        self.ledger_to_ms = (request.ledger_to_ms).or(self.to_ms.map(|ms| ms + lifetime_ms));
        let period = (self.ledger_from_ms, self.ledger_to_ms);
        let ledger = Ledger::of_stripe(
            settings,
            period,
            &request.ledger_options,
            self.checked_at_ms,
        );
        self.ledger = Some(ledger.await?);
        Ok(())
    }

    async fn usable_epoch(&mut self, logs: &dyn Logs) -> Result<Option<Epoch>, AuditError> {
        let has_commands = async |current: &Current| match current.check_command_topic(logs).await {
            Err(KafkaError::Fatal(_)) => Ok(false),
            checked => checked.map(|()| true),
        };
        let has_journal = async |current: &Current| {
            let journal = logs.describe(Topic::Journal).await;
            journal.map(|found| found.is_some_and(|topic| topic.id == current.epoch.journal_id))
        };
        let why_not = match read_current(logs).await? {
            None => "payonce has not run under this name",
            Some(current) if !has_commands(&current).await? => {
                "payonce has not run on this command topic"
            }
            Some(current) if !has_journal(&current).await? => "The journal is lost",
            Some(_) if logs.describe(Topic::Replies).await?.is_none() => {
                "The reply topic is missing"
            }
            Some(current) => return Ok(Some(current.epoch)),
        };
        self.gaps.push(format!(
            "{why_not}, so only the commands and the ledger were compared. Missing charges and replies cannot be told."
        ));
        Ok(None)
    }

    /// For a progress bar: about one for each record.
    pub fn steps(&self) -> u64 {
        self.records() + self.steps_after_reading()
    }

    pub(super) fn steps_after_reading(&self) -> u64 {
        self.records() / 2
    }

    fn records(&self) -> u64 {
        let spans = self.topics.iter().flat_map(|reading| &reading.spans);
        spans
            .map(|span| span.offsets.end - span.offsets.start)
            .sum()
    }

    /// Whether the ledger must show a payment that was made at some moment in this stretch.
    pub(super) fn ledger_covers(&self, begun_ms: u64, settled_ms: u64) -> bool {
        self.ledger
            .as_ref()
            .is_some_and(|ledger| settled_ms <= ledger.written_ms())
            && self
                .ledger_from_ms
                .is_none_or(|from_ms| from_ms + EDGE_MS <= begun_ms)
            && self
                .ledger_to_ms
                .is_none_or(|to_ms| settled_ms.saturating_add(EDGE_MS) < to_ms)
    }

    pub(super) fn stage_of(&self, kind: Kind) -> Stage {
        (self.ledger.as_ref()).map_or(Stage::Payment, |ledger| ledger.stage_of(kind))
    }

    /// Whether the row was surely booked before the range's first moment.
    pub(super) fn begins_after(&self, row: &LedgerRow<'_>) -> bool {
        (row.created_ms.zip(self.from_ms)).is_some_and(|(ms, from_ms)| ms + EDGE_MS < from_ms)
    }

    /// Whether a row is ours to explain, though no command in the range has its key.
    pub(super) fn has_in_period(&self, row: &LedgerRow<'_>) -> bool {
        let from_ms = self.from_ms.max(self.ledger_from_ms).unwrap_or(0);
        let to_ms = self
            .to_ms
            .into_iter()
            .chain(self.ledger_to_ms)
            .min()
            .unwrap_or(u64::MAX);
        let leeway_ms = if row.lacks_time_of_day {
            millis(Duration::from_hours(24)) - 1
        } else {
            0
        };
        row.created_ms
            .is_none_or(|ms| from_ms <= ms + leeway_ms && ms < to_ms)
    }
}

//! Fixes what a comparison covers, in an order that makes live traffic harmless.

use std::path::PathBuf;

use crate::audit::ledger::{Ledger, LedgerOptions};
use crate::audit::proof::Terms;
use crate::audit::{AuditError, Bound, Span, fix_span};
use crate::config::Settings;
use crate::kafka::{Admin, Cluster, KafkaError, Logs, Topic};
use crate::keys::{Current, read_current, system_clock};
use crate::protocol::{Epoch, millis};

pub struct Request {
    pub from: Bound,
    pub to: Bound,
    pub ledgers: Vec<PathBuf>,
    pub ledger_options: LedgerOptions,
    /// The period that the ledger covers. By default, what each file shows.
    pub ledger_from_ms: Option<u64>,
    pub ledger_to_ms: Option<u64>,
    pub reads_replies: bool,
}

pub struct Scope {
    pub(in crate::audit) terms: Terms,
    pub(in crate::audit) from_ms: Option<u64>,
    pub(in crate::audit) to_ms: Option<u64>,
    /// The commands that are verified.
    pub(in crate::audit) range: Vec<Span>,
    /// What is read of each topic: a key's lifetime more on one side, and all there is on the other.
    pub(in crate::audit) topics: Vec<Part>,
    /// For each partition of commands. Every record below has had its reply, or never will.
    pub(in crate::audit) committed: Vec<u64>,
    /// Absent if payonce has never run here, and some other consumer is being audited.
    pub(in crate::audit) epoch: Option<Epoch>,
    pub(in crate::audit) ledger: Option<Ledger>,
    /// How long before its charge a command may have been published.
    pub(in crate::audit) max_age_ms: u64,
    pub(in crate::audit) gaps: Vec<String>,
}

/// What is read of one topic.
pub struct Part {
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
        let now_ms = system_clock()();
        let ledger = (!request.ledgers.is_empty())
            .then(|| Ledger::open(&request.ledgers, &request.ledger_options));
        let (from_ms, to_ms) = (request.from.time_ms(), request.to.time_ms());
        let mut scope = Self {
            terms: Terms {
                now_ms,
                lands_within_ms: millis(settings.gateway.lands_within),
                ledger_from_ms: request.ledger_from_ms,
                ledger_to_ms: request.ledger_to_ms,
            },
            from_ms,
            to_ms,
            range,
            topics: Vec::new(),
            committed: Vec::new(),
            epoch: None,
            ledger: ledger.transpose()?,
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
        let windows = (scope.epoch.as_ref()).map_or(settings.keys.windows(), |it| it.windows);
        scope.max_age_ms = windows.max_age_ms;
        let from_ms = from_ms.map_or(0, |ms| ms.saturating_sub(windows.lifetime_ms()));
        let from = match from_ms {
            0 => Bound::Earliest,
            ms => Bound::Time { ms },
        };
        let mut topics = vec![Topic::Commands];
        topics.extend(scope.epoch.as_ref().map(|_| Topic::Journal));
        if scope.epoch.is_some() && request.reads_replies {
            let commits = cluster.committed().await?.into_iter();
            scope.committed = commits.map(|it| it.map_or(0, |it| it.offset)).collect();
            topics.push(Topic::Replies);
        }
        for topic in topics {
            let spans = fix_span(&cluster, logs, topic, &from, &Bound::Latest).await?;
            let is_whole = spans.iter().all(|span| span.offsets.start == 0);
            scope.topics.push(Part {
                topic,
                name: logs.name(topic).into(),
                spans,
                from_ms: if is_whole { 0 } else { from_ms },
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
        let terms = &mut self.terms;
        terms.ledger_from_ms = request.ledger_from_ms.or(earlier_ms);
        terms.ledger_to_ms = (request.ledger_to_ms).or(self.to_ms.map(|ms| ms + lifetime_ms));
        let period = (terms.ledger_from_ms, terms.ledger_to_ms);
        let ledger = Ledger::of_stripe(settings, period, &request.ledger_options);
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

    pub(in crate::audit) fn steps_after_reading(&self) -> u64 {
        self.records() / 2
    }

    fn records(&self) -> u64 {
        let spans = self.topics.iter().flat_map(|part| &part.spans);
        spans.map(|it| it.offsets.end - it.offsets.start).sum()
    }
}

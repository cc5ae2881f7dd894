//! What `verify` found. `--json` prints this as it is.

use derive_more::{AddAssign, Display};
use jiff::Timestamp;
use serde::Serialize;

use crate::payment::{Currency, Kind, Money, Status};

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    /// Up to [`Report::MOST_LISTED`], the gravest kinds first.
    pub findings: Vec<Finding>,
    /// Of all findings, listed or not. Kinds that did not occur are left out.
    pub finding_counts: Vec<FindingCount>,
    /// Orders that were paid under more than one key, whether or not that is a finding.
    pub repeated_references: Vec<RepeatedReference>,
    pub repeated_reference_count: u64,
    /// What could not be seen or is not settled yet. Any of these rules out `pass`.
    pub gaps: Vec<String>,
    pub totals: Vec<Total>,
    /// What became of the ledger's rows. Each is counted once, and uses that did not occur are left out.
    pub rows: Vec<RowCount>,
    pub counts: Counts,
    pub timeline: Timeline,
    pub coverage: Coverage,
}

impl Report {
    pub const MOST_LISTED: usize = 100_000;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Incomplete,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingKind {
    DoubleCharge,
    RepeatedPayment,
    UnexpectedCharge,
    WrongAmount,
    MissingCharge,
    DifferingReplies,
    MissingReply,
}

impl FindingKind {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct FindingCount {
    pub kind: FindingKind,
    pub count: u64,
}

/// Each list holds its first few members at most.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// These two are absent if neither a command nor the ledger names them.
    pub account: Option<String>,
    pub idempotency_key: Option<String>,
    /// One sentence. It may quote users' text.
    pub detail: String,
    #[serde(rename = "type")]
    pub command_kind: Option<Kind>,
    /// What the command asked for.
    #[serde(flatten)]
    pub money: Option<Amount>,
    pub reference: Option<String>,
    /// What payonce said.
    pub status: Option<Status>,
    pub payment_ids: Vec<String>,
    /// Of the key's commands, as `partition/offset`.
    pub offsets: Vec<String>,
    pub ledger_rows: Vec<CitedRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CitedRow {
    pub file: String,
    pub line: u64,
    pub id: String,
    #[serde(flatten)]
    pub money: Option<Amount>,
    /// `succeeded`, `pending` or `failed`.
    pub status: Status,
}

#[derive(Clone, Debug, Serialize)]
pub struct RepeatedReference {
    pub account: String,
    pub reference: String,
    pub payments: Vec<ReferencedPayment>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReferencedPayment {
    pub idempotency_key: String,
    pub payment_id: Option<String>,
    #[serde(flatten)]
    pub money: Option<Amount>,
}

/// Money as a reply spells it: `amount` in minor units, and `currency`.
#[derive(Clone, Copy, Debug, Display, Serialize)]
#[display("{}", self.currency.in_major_units(self.amount.into()))]
pub struct Amount {
    pub amount: u64,
    #[serde(serialize_with = "code")]
    pub currency: Currency,
}

impl From<Money> for Amount {
    fn from(Money { amount, currency }: Money) -> Self {
        Self { amount, currency }
    }
}

/// For the range: from the ledger if there is one, with rows that no command explains. Otherwise from payonce's outcomes.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Total {
    #[serde(serialize_with = "code")]
    pub currency: Currency,
    /// Charges and captures.
    pub charged: Sum,
    pub transferred: Sum,
    pub refunded: Sum,
    /// Further deliveries of payments that were made, which moved no money.
    pub duplicates_stopped: Sum,
}

#[derive(Clone, Copy, Debug, Default, AddAssign, Serialize)]
pub struct Sum {
    pub count: u64,
    /// In minor units.
    pub amount: u128,
}

impl Sum {
    pub fn of(amount: u64) -> Self {
        Self {
            count: 1,
            amount: amount.into(),
        }
    }
}

/// What became of a row of the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowUse {
    Matched,
    MatchedOutsideRange,
    Related,
    Repeated,
    Unexplained,
    Finding,
    MovedNoMoney,
    Bookkeeping,
    Skipped,
    OutsideRange,
}

impl RowUse {
    pub fn is_left_out(self) -> bool {
        self > Self::Finding
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct RowCount {
    #[serde(rename = "use")]
    pub usage: RowUse,
    #[serde(rename = "left_out")]
    pub is_left_out: bool,
    pub count: u64,
    /// Of those that have an amount, without their signs.
    pub sums: Vec<CurrencySum>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct CurrencySum {
    #[serde(serialize_with = "code")]
    pub currency: Currency,
    #[serde(flatten)]
    pub sum: Sum,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    /// Records in the range, readable or not.
    pub deliveries: u64,
    pub keys: u64,
    /// Payments of any type that went through.
    pub charges: u64,
    pub duplicates_stopped: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Timeline {
    pub step_seconds: u64,
    /// In order, one for each step from the first to the last: about a hundred at most.
    pub points: Vec<Point>,
}

/// By when the deliveries reached Kafka.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    pub from: Timestamp,
    pub charges: u64,
    pub duplicates: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Coverage {
    pub checked_at: Timestamp,
    /// The range that was asked for, if it was given as times.
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    /// The range of commands first, then what was read of the journal and the replies.
    pub topics: Vec<TopicCoverage>,
    pub ledgers: Vec<FileSummary>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FileSummary {
    pub file: String,
    /// Whose export it was taken for.
    pub export: Option<String>,
    pub rows: u64,
    /// They are not among `rows`.
    pub left_out: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct TopicCoverage {
    pub topic: String,
    /// For each partition, `start` and the `end` that is not included.
    pub offsets: Vec<std::ops::Range<u64>>,
}

fn code<S: serde::Serializer>(currency: &Currency, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(currency.as_str())
}

pub fn timestamp(ms: u64) -> Timestamp {
    let time = i64::try_from(ms).ok().map(Timestamp::from_millisecond);
    time.and_then(Result::ok).unwrap_or(Timestamp::MAX)
}

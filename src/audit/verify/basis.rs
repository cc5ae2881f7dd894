//! What was asked for and what could be read, which together bound what a verdict may claim.

use super::gap::Gap;
use crate::audit::Span;
use crate::audit::compare::{Gathered, Part, Scope};
use crate::audit::proof::{Delivered, EDGE_MS, Period, Terms};
use crate::audit::report::TopicCoverage;
use crate::kafka::Topic;
use crate::payment::Source;
use crate::protocol::{Skipped, SkippedIn};

#[derive(Default)]
pub struct Basis {
    pub terms: Terms,
    /// The range, if it was given as times.
    pub from_ms: Option<u64>,
    pub to_ms: Option<u64>,
    /// It leaves out older commands by their offsets, so no row's time tells whether it is inside.
    pub begins_at_offsets: bool,
    pub allows_repeated_references: bool,
    /// From then on, no record has been deleted or passed over. Zero if none ever was.
    pub commands_from_ms: u64,
    pub journal_from_ms: u64,
    /// From then on, a call may have been made whose payment id the journal does not have.
    pub untied_from_ms: Option<u64>,
    /// How long before its charge a command may have been published.
    pub max_age_ms: u64,
    /// For each partition, where payonce took the topic over. Absent if it never did.
    pub first_offsets: Option<Vec<u64>>,
    /// A sentence for each thing that could not be read at all.
    pub unread: Vec<String>,
    pub topics: Vec<TopicCoverage>,
}

impl Basis {
    pub(super) fn of(scope: &Scope, gathered: &Gathered, allows_repeated_references: bool) -> Self {
        let coverage = |part: &Part| TopicCoverage {
            topic: part.name.clone(),
            offsets: (spans(scope, part).iter().map(|span| span.offsets.clone())).collect(),
        };
        let has_start = |span: &Span| span.lacks_head || span.offsets.start == 0;
        let floors = scope.epoch.as_ref().map(|epoch| &epoch.origin.floors);
        Self {
            terms: scope.terms,
            from_ms: scope.from_ms,
            to_ms: scope.to_ms,
            begins_at_offsets: scope.from_ms.is_none() && !scope.range.iter().all(has_start),
            allows_repeated_references,
            commands_from_ms: gathered.whole_from_ms(Topic::Commands),
            journal_from_ms: gathered.whole_from_ms(Topic::Journal),
            untied_from_ms: Some(gathered.untied_from_ms()).filter(|ms| *ms != u64::MAX),
            max_age_ms: scope.max_age_ms,
            first_offsets: floors.map(|floors| floors.iter().map(|floor| floor.offset).collect()),
            unread: unread(scope, gathered),
            topics: scope.topics.iter().map(coverage).collect(),
        }
    }

    /// Whether the record came before payonce took the topic over.
    pub(super) fn is_anothers(&self, source: Source) -> bool {
        self.first_offsets.as_ref().is_none_or(|offsets| {
            (offsets.get(source.partition as usize)).is_some_and(|first| source.offset < *first)
        })
    }

    /// Whether a row of this time was surely booked before the range's first moment.
    pub(super) fn begins_after(&self, time: Option<Period>) -> bool {
        (time.zip(self.from_ms)).is_some_and(|(time, from_ms)| time.until_ms + EDGE_MS < from_ms)
    }

    /// Whether a row of this time is ours to explain, though no command in the range has its key.
    pub(super) fn has_in_period(&self, time: Option<Period>) -> bool {
        let from_ms = self.from_ms.max(self.terms.ledger_from_ms).unwrap_or(0);
        let to_ms = self.to_ms.into_iter().chain(self.terms.ledger_to_ms).min();
        time.is_none_or(|time| from_ms <= time.until_ms && to_ms.is_none_or(|ms| time.from_ms < ms))
    }
}

pub enum ReplyCheck {
    Found,
    Missing,
    Unknown(Gap),
}

impl ReplyCheck {
    pub(super) fn of(delivered: &Delivered<'_>, scope: &Scope, gathered: &Gathered) -> Self {
        let source = delivered.source;
        if gathered.has_reply(source) {
            return Self::Found;
        }
        let committed = scope.committed.get(source.partition as usize).copied();
        let whole_from_ms = gathered.whole_from_ms(Topic::Replies);
        if source.offset >= committed.unwrap_or(0).max(gathered.floor(source.partition)) {
            Self::Unknown(Gap::Unanswered)
        } else if whole_from_ms > 0 && delivered.arrived_ms <= whole_from_ms {
            Self::Unknown(Gap::ReplyMayBeDeleted)
        } else {
            Self::Missing
        }
    }
}

fn spans<'a>(scope: &'a Scope, part: &'a Part) -> &'a [Span] {
    match part.topic {
        Topic::Commands => &scope.range,
        _ => &part.spans,
    }
}

fn unread(scope: &Scope, gathered: &Gathered) -> Vec<String> {
    let mut gaps = scope.gaps.clone();
    if scope.ledger.is_none() {
        gaps.push(
            "No ledger was given, and only the gateway's ledger can show a double charge.".into(),
        );
    }
    for part in &scope.topics {
        // Beyond the range, a deleted head only matters where a key's own gap says so.
        let cuts_the_range = part.topic == Topic::Commands
            || gathered.whole_from_ms(part.topic) > scope.from_ms.unwrap_or(0);
        for span in spans(scope, part) {
            let (name, partition, readable) = (&part.name, span.partition, &span.readable);
            if span.lacks_head && cuts_the_range {
                gaps.push(format!(
                    "Records of {name} partition {partition} before offset {} have been deleted.",
                    readable.start
                ));
            }
            let is_here = |it: &&Skipped| {
                (part.topic, it.topic, it.partition)
                    == (Topic::Commands, SkippedIn::Commands, partition)
                    && it.offsets.start.max(span.offsets.start)
                        < it.offsets.end.min(span.offsets.end)
            };
            let skipped = scope.epoch.iter().flat_map(|epoch| &epoch.skipped);
            gaps.extend(skipped.filter(is_here).map(|Skipped { offsets, .. }| {
                let (first, last) = (offsets.start, offsets.end - 1);
                format!("Offsets {first} to {last} of {name} partition {partition} were skipped, and have no reply.")
            }));
            if span.lacks_tail {
                gaps.push(format!(
                    "An open transaction hides {name} partition {partition} from offset {} on.",
                    readable.end
                ));
            }
        }
    }
    gaps
}

//! What a ledger proves about each open key. Whatever it merely suggests leaves the key open.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::ledger::{Ledger, LedgerError, LedgerRow, RowStatus, Stage};
use super::verify::{EDGE_MS, key_of};
use crate::payment::{Currency, KeyId, Kind, Money, Subject, canonical_key};
use crate::protocol::{EARLIER_CONSUMER, Record};

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;

pub struct OpenKey {
    pub id: KeyId,
    /// Known only once a delivery has parked the key.
    pub subject: Option<Subject>,
    pub born_ms: u64,
    pub last_send_ms: u64,
    /// Its calls were an earlier consumer's, at any time before its birth.
    is_imported: bool,
    payment_id: Option<String>,
}

impl OpenKey {
    pub fn of(id: KeyId, record: &Record) -> Option<Self> {
        let open = record.open()?;
        Some(Self {
            id,
            subject: open.case().map(|case| case.subject.clone()),
            born_ms: record.version.born_ms,
            last_send_ms: open.last_send_ms(),
            is_imported: open.gateway == EARLIER_CONSUMER,
            payment_id: (open.doubt.as_ref()).and_then(|doubt| doubt.outcome.payment_id.clone()),
        })
    }
}

/// When a ledger's silence about a key is believed.
pub struct Terms {
    pub lacking_is_not_charged: bool,
    pub lands_within_ms: u64,
    pub now_ms: u64,
    /// By default, each file covers the time from its first row to its last.
    pub from_ms: Option<u64>,
    pub to_ms: Option<u64>,
}

pub enum Proof {
    Charged { payment_id: String },
    NotCharged,
}

/// Why a key is left open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[error("no delivery has parked it, so its amount is not known")]
    NotParked,
    #[error("the ledger has more than one payment for it")]
    SeveralCharges,
    #[error("the ledger has another amount or currency")]
    WrongAmount,
    #[error("the ledger has it as pending")]
    Pending,
    #[error("its row is older than its first call: check --time-zone")]
    OlderRow,
    #[error("its hold has ended, and nothing shows whether it was granted")]
    EndedHold,
    #[error("a row may be its own, but does not name its account and key")]
    UnclearRow,
    #[error("the ledger lacks it, and --not-charged was not given")]
    NotInLedger,
    #[error("this ledger need not list a command of its type")]
    NotListed,
    #[error("a call may still be booked (gateway.lands_within)")]
    TooSoon,
    #[error("the ledger's period does not cover its calls: see --ledger-from and --ledger-to")]
    OutsideLedger,
    #[error("it was imported, so nothing says when its call was, or under which name")]
    Imported,
}

struct Booking {
    id: String,
    status: RowStatus,
    stage: Stage,
    money: Option<Money>,
    created_ms: Option<u64>,
    latest_ms: u64,
}

#[derive(Default)]
struct Shown {
    /// The latest state of each payment.
    bookings: Vec<Booking>,
    /// Another payment has its bare key, and no account.
    has_nameless_twin: bool,
    /// Another payment has its bare key. An export's account may be its own, and not the command's.
    has_twin: bool,
}

pub struct Evidence<'a> {
    keys: &'a [OpenKey],
    ledger: &'a Ledger,
    shown: Vec<Shown>,
    /// For the amounts of open keys, how late a payment of that amount that names no key may be.
    unclaimed_ms: BTreeMap<(Currency, u64), u64>,
    /// Payments of those amounts that name another key, with how late each may be.
    strangers: Vec<(KeyId, Money, u64)>,
    /// For each file, the times that its rows surely span.
    periods: BTreeMap<u32, (u64, u64)>,
}

impl<'a> Evidence<'a> {
    /// Holds only the rows of these keys in memory.
    pub fn gather(keys: &'a [OpenKey], ledger: &'a Ledger) -> Result<Self, LedgerError> {
        let amounts = keys.iter().filter_map(|key| key.subject.as_ref()?.money);
        let mut evidence = Self {
            keys,
            ledger,
            shown: keys.iter().map(|_| Shown::default()).collect(),
            unclaimed_ms: amounts.map(|money| (ordered(money), 0)).collect(),
            strangers: Vec::new(),
            periods: BTreeMap::new(),
        };
        let by_id: HashMap<_, _> = keys.iter().map(|key| key.id).zip(0..).collect();
        let owner = |row: &LedgerRow<'_>| {
            // An export may call the header that it got `idempotency_key`.
            let header = || uuid::Uuid::try_parse(row.idempotency_key?).ok();
            let id = key_of(row).or_else(|| Some(KeyId(header()?.into_bytes())))?;
            by_id.get(&id).copied()
        };
        let mut has_others = false;
        ledger.read(&mut |row| {
            evidence.note_time(&row);
            match owner(&row) {
                Some(place) => evidence.book(place, &row),
                None => has_others = true,
            }
        })?;
        if has_others {
            let aliases = evidence.aliases();
            ledger.read(&mut |row| {
                if owner(&row).is_none() {
                    evidence.place_by_alias(&row, &aliases);
                }
            })?;
        }
        Ok(evidence)
    }

    fn note_time(&mut self, row: &LedgerRow<'_>) {
        if let Some(created_ms) = row.created_ms {
            let (first_ms, last_ms) = self.periods.entry(row.file).or_insert((u64::MAX, 0));
            (*first_ms, *last_ms) = (latest_ms(row).min(*first_ms), created_ms.max(*last_ms));
        }
    }

    /// Whether the row is of the sort that this key's command leaves.
    fn fits(&self, place: usize, row: &LedgerRow<'_>) -> bool {
        self.keys[place].subject.as_ref().is_some_and(|subject| {
            let stage = match row.stage {
                Stage::EndedHold => Stage::Payment,
                stage => stage,
            };
            // Many exports list a refund under its charge's key.
            stage == self.ledger.stage_of(subject.kind)
                && (subject.kind == Kind::Refund || !row.is_refund)
        })
    }

    fn book(&mut self, place: usize, row: &LedgerRow<'_>) {
        if !self.fits(place, row) {
            self.shown[place].has_twin = true;
            return;
        }
        let booking = Booking {
            id: row.id.into(),
            status: row.status,
            stage: row.stage,
            money: row.money,
            created_ms: row.created_ms,
            latest_ms: latest_ms(row),
        };
        // Files may be given in any order, and a row that was decided does not turn pending again.
        let recency = |it: &Booking| (it.status != RowStatus::Pending, it.created_ms);
        let bookings = &mut self.shown[place].bookings;
        match bookings.iter_mut().find(|known| known.id == row.id) {
            Some(known) if recency(known) <= recency(&booking) => *known = booking,
            Some(_) => {}
            None => bookings.push(booking),
        }
    }

    fn aliases(&self) -> Aliases<'a> {
        let mut aliases = Aliases::default();
        for (place, (key, shown)) in self.keys.iter().zip(&self.shown).enumerate() {
            let booked = shown.bookings.iter().map(|booking| &booking.id);
            for id in key.payment_id.iter().chain(booked) {
                let places = aliases.by_payment_id.entry(id.clone()).or_default();
                places.push(place);
            }
            if let Some(subject) = &key.subject {
                let places = aliases.by_bare_key.entry(&subject.key).or_default();
                places.push(place);
            }
        }
        aliases
    }

    fn place_by_alias(&mut self, row: &LedgerRow<'_>, aliases: &Aliases<'_>) {
        let is_nameless = key_of(row).is_none();
        let mut is_placed = false;
        for &place in aliases.by_payment_id.get(row.id).into_iter().flatten() {
            match is_nameless {
                true => self.book(place, row),
                false => self.shown[place].has_twin = true,
            }
            is_placed = true;
        }
        if is_placed || row.status == RowStatus::Failed {
            return;
        }
        let bare_key = row.idempotency_key.or(row.key).map(canonical_key);
        let twins = bare_key.and_then(|key| aliases.by_bare_key.get(key.as_str()));
        for &place in twins.into_iter().flatten() {
            self.shown[place].has_twin = true;
            self.shown[place].has_nameless_twin |= is_nameless && self.fits(place, row);
        }
        let is_of_an_open_key = |money: &Money| self.unclaimed_ms.contains_key(&ordered(*money));
        if let Some(money) = row.money.filter(is_of_an_open_key) {
            // Nothing else ties such a row to a key, so not even a wrong time zone may hide it.
            let latest_ms = latest_ms(row).saturating_add(DAY_MS);
            match key_of(row) {
                Some(id) => self.strangers.push((id, money, latest_ms)),
                None => self.note_unclaimed(money, latest_ms),
            }
        }
    }

    fn note_unclaimed(&mut self, money: Money, latest_ms: u64) {
        (self.unclaimed_ms.entry(ordered(money))).and_modify(|ms| *ms = latest_ms.max(*ms));
    }

    /// The other keys that payments with an open key's amount name.
    pub fn strangers(&self) -> impl Iterator<Item = KeyId> {
        self.strangers.iter().map(|(id, ..)| *id)
    }

    /// Says for each of those whether it has a record. A name that has none shows nothing: a template
    /// or an export may have made it from an open key.
    pub fn vouch_for_strangers(&mut self, have_records: &[bool]) {
        let strangers = std::mem::take(&mut self.strangers);
        for ((_, money, latest_ms), _) in strangers
            .into_iter()
            .zip(have_records)
            .filter(|(_, has)| !**has)
        {
            self.note_unclaimed(money, latest_ms);
        }
    }

    /// Judges the key at this place among those given.
    pub fn judge(&self, place: usize, terms: &Terms) -> Result<Proof, Obstacle> {
        let (key, shown) = (&self.keys[place], &self.shown[place]);
        let subject = key.subject.as_ref().ok_or(Obstacle::NotParked)?;
        let mut charges = (shown.bookings.iter()).filter(|it| it.status != RowStatus::Failed);
        let Some(charge) = charges.next() else {
            return self.judge_absence(key, subject, shown, terms);
        };
        let is_amount_right = match subject.money {
            Some(_) if charge.stage != Stage::Cancel => charge.money == subject.money,
            _ => true,
        };
        if charges.next().is_some() {
            Err(Obstacle::SeveralCharges)
        } else if !is_amount_right {
            Err(Obstacle::WrongAmount)
        } else if charge.status == RowStatus::Pending {
            Err(Obstacle::Pending)
        } else if shown.has_nameless_twin {
            Err(Obstacle::UnclearRow)
        } else if charge.stage == Stage::Payment && is_before(charge.latest_ms, key) {
            // It may be of an earlier use of the key. A capture has its authorization's date.
            Err(Obstacle::OlderRow)
        } else {
            let payment_id = charge.id.clone();
            Ok(Proof::Charged { payment_id })
        }
    }

    /// A failed row speaks for one call alone, so the period must show that no other went through.
    fn judge_absence(
        &self,
        key: &OpenKey,
        subject: &Subject,
        shown: &Shown,
        terms: &Terms,
    ) -> Result<Proof, Obstacle> {
        let is_listed =
            self.ledger.lists(subject.kind) && self.ledger.stage_of(subject.kind) == Stage::Payment;
        let landed_ms = key.last_send_ms.saturating_add(terms.lands_within_ms);
        let has_failed = (shown.bookings.iter()).any(|it| !is_before(it.latest_ms, key));
        if (shown.bookings.iter()).any(|it| it.stage == Stage::EndedHold) {
            return Err(Obstacle::EndedHold);
        }
        let money = (subject.money.filter(|_| is_listed)).ok_or(Obstacle::NotListed)?;
        if key.is_imported {
            Err(Obstacle::Imported)
        } else if shown.has_twin || !is_before(self.unclaimed_ms[&ordered(money)], key) {
            Err(Obstacle::UnclearRow)
        } else if !has_failed && !terms.lacking_is_not_charged {
            Err(Obstacle::NotInLedger)
        } else if terms.now_ms < landed_ms {
            Err(Obstacle::TooSoon)
        } else if !self.covers(key.born_ms, landed_ms, terms) {
            Err(Obstacle::OutsideLedger)
        } else {
            Ok(Proof::NotCharged)
        }
    }

    /// A file's own date proves no period, as a copy has a new one. It only ends it.
    fn covers(&self, born_ms: u64, landed_ms: u64, terms: &Terms) -> bool {
        let undated = (u64::MAX, 0);
        let mut periods = self.periods.values().chain([&undated]);
        landed_ms <= self.ledger.written_ms()
            && periods.any(|&(first_ms, last_ms)| {
                terms.from_ms.unwrap_or(first_ms).saturating_add(EDGE_MS) <= born_ms
                    && landed_ms.saturating_add(EDGE_MS) <= terms.to_ms.unwrap_or(last_ms)
            })
    }
}

/// The places of the keys that a row may mean, if it names none of them in full.
#[derive(Default)]
struct Aliases<'a> {
    by_payment_id: HashMap<String, Vec<usize>>,
    by_bare_key: HashMap<&'a str, Vec<usize>>,
}

fn ordered(money: Money) -> (Currency, u64) {
    (money.currency, money.amount)
}

/// The row was booked no later than this.
fn latest_ms(row: &LedgerRow<'_>) -> u64 {
    match row.created_ms {
        None => u64::MAX,
        Some(ms) if row.lacks_time_of_day => ms + DAY_MS,
        // The export may have dropped the seconds.
        Some(ms) if ms % MINUTE_MS == 0 => ms + MINUTE_MS,
        Some(ms) => ms,
    }
}

fn is_before(ms: u64, key: &OpenKey) -> bool {
    !key.is_imported && ms.saturating_add(EDGE_MS) < key.born_ms
}

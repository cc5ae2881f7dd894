//! Finds the key of a row that does not name one in full.
//!
//! The row is tried under each of its names in turn, the surest first. Each key says under which names
//! a ledger might list it. A row that several keys could own goes to none of them.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::row::Fit;
use super::{Group, KeyHistory, Row, RowKind};
use crate::payment::{Kind, Money, Status, canonical_key};

/// How a row came to its key, the surest way first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tie {
    /// It names the key in full, and has been tried under no other name.
    Named,
    Key,
    /// By its id. The row answers several commands, and is counted under another of them.
    Copy,
    Id,
    /// Other accounts may use the same key.
    BareKey,
    /// An order may have other payments.
    Reference,
    /// Chosen by its amount, which in another unit would be another key's.
    Unit,
    None,
}

/// A row's names, in the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Round {
    OperationId,
    Id,
    Key,
    Reference,
    OtherReference,
    /// The commands that act on the row's parent.
    Target,
    /// The parent itself.
    Parent,
}

impl Round {
    pub const ALL: [Self; 7] = [
        Self::OperationId,
        Self::Id,
        Self::Key,
        Self::Reference,
        Self::OtherReference,
        Self::Target,
        Self::Parent,
    ];

    /// Whether the name is the merchant's. The others are the gateway's ids.
    pub fn is_by_text(self) -> bool {
        matches!(self, Self::Key | Self::Reference | Self::OtherReference)
    }

    pub fn name_of(self, row: &Row<'_>) -> Option<Group> {
        let id = Some(row.id).filter(|id| !id.is_empty());
        match self {
            Self::OperationId => {
                (row.operation_id.filter(|it| *it != row.id)).map(Group::of_payment)
            }
            Self::Id => id.map(Group::of_payment),
            Self::Key => row.bare_key().map(by_text),
            Self::Reference => row.references[0].map(by_text),
            Self::OtherReference => row.references[1].map(by_text),
            Self::Target => row.parent_id.map(by_target),
            Self::Parent => row.parent_id.map(Group::of_payment),
        }
    }
}

fn by_text(text: &str) -> Group {
    Group::named("text", canonical_key(text.trim()))
}

fn by_target(id: &str) -> Group {
    Group::named("target", id)
}

/// A key, as it answers to one name.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Candidate {
    pub key: Group,
    /// `Named` if it has the name only from a row that names it in full.
    tie: Tie,
    account: Option<Group>,
    bare_key: Option<Group>,
    kind: Kind,
    money: Option<Money>,
    need: Need,
}

/// How much a key is in need of a row, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Need {
    /// It was declined or has failed, so it left no payment.
    None,
    Usual,
    /// It is open, and has no payment id to be found by.
    Open,
}

/// Gives each name that a ledger might have for this key: its texts, or else its ids.
pub fn announce(
    key: Group,
    history: &KeyHistory<'_>,
    by_texts: bool,
    mut announce: impl FnMut(Group, &Candidate),
) {
    let (account, bare_key) = history.names();
    let asked = history.command.map(|(_, asked)| asked);
    let candidate = Candidate {
        key,
        tie: Tie::None,
        account: account.filter(|_| by_texts).map(by_account),
        bare_key: bare_key.filter(|_| by_texts).map(by_text),
        kind: history.kind().unwrap_or(Kind::Custom),
        money: history.money(),
        need: match history
            .belief
            .map(|belief| (belief.status, belief.payment_id))
        {
            Some((Status::Declined | Status::Failed, _)) => Need::None,
            Some((Status::Unknown | Status::Pending, None)) => Need::Open,
            _ => Need::Usual,
        },
    };
    let mut under = |name, tie| announce(name, &Candidate { tie, ..candidate });
    if by_texts {
        let reference = asked.and_then(|asked| asked.reference);
        let texts = [(bare_key, Tie::BareKey), (reference, Tie::Reference)];
        for (text, tie) in texts {
            text.inspect(|text| under(by_text(text), tie));
        }
        return;
    }
    // The same row may come with its key in one file, and without it in another.
    let booked = (history.own.rows().flat_map(Row::ids)).map(|id| (id, Tie::Named));
    let mut ids: Vec<_> = (history.payment_ids().map(|id| (id, Tie::Id)).chain(booked)).collect();
    ids.sort_unstable_by_key(|(id, tie)| (*id, *tie == Tie::Named));
    ids.dedup_by_key(|(id, _)| *id);
    for (id, tie) in ids {
        under(Group::of_payment(id), tie);
    }
    if let Some(target) = asked.and_then(|asked| asked.target) {
        under(by_target(target), Tie::Reference);
    }
}

fn by_account(account: &str) -> Group {
    Group::named("account", account)
}

/// The keys that have an id only from a row, though the gateway gave it to another key of their type.
pub fn usurpers<'a>(
    candidates: impl Iterator<Item = &'a Candidate> + Clone,
) -> impl Iterator<Item = Group> {
    let mut is_given = [false; Kind::ALL.len()];
    for candidate in candidates.clone().filter(|it| it.tie == Tie::Id) {
        is_given[candidate.kind as usize] = true;
    }
    candidates
        .filter(move |it| it.tie == Tie::Named && is_given[it.kind as usize])
        .map(|it| it.key)
}

/// What the rounds so far have shown of a row that has no owner yet.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Search {
    /// A key that it is only about, such as the charge of a refund.
    pub fallback: Option<(Group, Tie)>,
    /// Several accounts use its bare key, so it is one of theirs.
    is_key_shared: bool,
    /// Its only id is one that the gateway gave to a command of another type.
    has_anothers_id: bool,
}

impl Search {
    /// Where the row goes once no round is left. Rows with one unknown key still show a double charge.
    pub fn end(self, row: &Row<'_>) -> (Group, Tie) {
        let sort = (row.needs_a_command(), row.is_refund(), row.is_skipped);
        let apart = || match (row.key_id(), row.bare_key().filter(|_| !self.is_key_shared)) {
            (Some(id), _) => Group::named("key", (sort, id)),
            (None, Some(key)) => Group::named("bare key", (sort, canonical_key(key))),
            (None, None) if row.id.is_empty() => Group::named("row", (sort, row.marks.cells)),
            (None, None) => Group::named("id", (sort, row.id)),
        };
        self.fallback.unwrap_or_else(|| (apart(), Tie::None))
    }
}

/// What an amount would be, had major units been taken for minor ones or the reverse.
fn in_other_units(money: Money) -> impl Iterator<Item = Money> {
    let scale = 10_u64.pow(money.currency.exponent());
    let amounts = [
        money.amount.checked_mul(scale),
        money
            .amount
            .is_multiple_of(scale)
            .then(|| money.amount / scale),
    ];
    (amounts
        .into_iter()
        .flatten()
        .filter(move |amount| *amount != money.amount))
    .map(move |amount| Money { amount, ..money })
}

/// The keys that answer to one name, indexed so that a row costs the same however many there are.
pub struct Candidates {
    round: Round,
    all: Vec<Candidate>,
    /// How many pass each filter, and the first of them.
    index: HashMap<Filter, (u32, usize)>,
    /// For each type, whether a row that went to no key might be the payment of such a command.
    mentions: [Option<bool>; Kind::ALL.len()],
}

/// What is absent matches any.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Filter {
    kind: Kind,
    account: Option<Group>,
    money: Option<Money>,
    least_need: Need,
}

impl Candidates {
    pub fn new(round: Round, candidates: &[Candidate]) -> Self {
        let is_meant = |it: &&Candidate| round != Round::Key || it.tie == Tie::BareKey;
        let mut all: Vec<_> = candidates.iter().filter(is_meant).copied().collect();
        all.sort_unstable_by_key(|it| (it.key, it.tie));
        all.dedup_by_key(|it| it.key);
        let mut index = HashMap::<Filter, (u32, usize)>::default();
        for (place, it) in all.iter().enumerate() {
            for account in [None].into_iter().chain(it.account.map(Some)) {
                for money in [None].into_iter().chain(it.money.map(Some)) {
                    let needs = [Need::None, Need::Usual, Need::Open].into_iter();
                    for least_need in needs.filter(|need| *need <= it.need) {
                        let filter = Filter {
                            kind: it.kind,
                            account,
                            money,
                            least_need,
                        };
                        index.entry(filter).or_insert((0, place)).0 += 1;
                    }
                }
            }
        }
        Self {
            round,
            all,
            index,
            mentions: Default::default(),
        }
    }

    /// The one key whose payment the row is. Failing that, `search` notes what this round has shown.
    pub fn owner(&mut self, row: &Row<'_>, search: &mut Search) -> Option<(Group, Tie)> {
        let account = (row.account.filter(|_| self.round.is_by_text())).map(by_account);
        let by_order = self.round > Round::Key;
        // An order may have refunds that were made by hand, beside ours.
        let needs_amount = |kind| row.fit(kind) != Fit::Yes || (by_order && row.is_refund());
        let matches = |kind, money: Option<Money>, least_need| {
            let filter = Filter {
                kind,
                account,
                money: money.or(row.money.filter(|_| needs_amount(kind))),
                least_need,
            };
            let is_possible = suits(row, kind) && (filter.money.is_some() || !needs_amount(kind));
            self.index.get(&filter).filter(|_| is_possible)
        };
        let all = |money, least_need| {
            (Kind::ALL.into_iter()).filter_map(move |kind| matches(kind, money, least_need))
        };
        let only = |(money, least_need)| {
            let mut found = all(money, least_need);
            let (count, place) = found.next()?;
            (*count == 1 && found.next().is_none()).then_some(*place)
        };
        let least_need = if row.status.is_live() {
            Need::Usual
        } else {
            Need::None
        };
        let narrowings = [
            (None, Need::None),
            (row.money, Need::None),
            (row.money, least_need),
        ];
        let has_its_key = |owner: &Candidate| {
            !search.is_key_shared || owner.bare_key == row.bare_key().map(by_text)
        };
        // A label alone does not take a row from an open key that has the same name and amount.
        let has_rival = |owner: &Candidate| {
            let of_kind = |kind| Filter {
                kind,
                account,
                money: row.money,
                least_need: Need::Open,
            };
            (Kind::ALL
                .into_iter()
                .filter(|kind| *kind != owner.kind && row.money.is_some()))
            .any(|kind| self.index.contains_key(&of_kind(kind)))
        };
        let is_sure = |owner| has_its_key(owner) && !(self.round.is_by_text() && has_rival(owner));
        let found = narrowings
            .into_iter()
            .find_map(|it| Some((only(it)?, it.0)));
        if let Some((place, by_amount)) = found.filter(|(place, _)| is_sure(&self.all[*place])) {
            let (key, tie) = self.tied(place);
            let mut misread = by_amount.into_iter().flat_map(in_other_units);
            let rests_on_unit = misread.any(|money| all(Some(money), Need::None).next().is_some());
            // It may be that command's own row under a wrong label, so it must settle nothing.
            if by_order && search.has_anothers_id {
                self.mentions[self.all[place].kind as usize] = Some(true);
            }
            return Some((key, if rests_on_unit { Tie::Unit } else { tie }));
        }
        let may_own = Kind::ALL.map(|kind| matches(kind, None, Need::None).is_some());
        search.is_key_shared |= self.round == Round::Key && may_own.contains(&true);
        search.has_anothers_id |=
            self.round == Round::Id && !self.all.is_empty() && row.ids().all(|id| id == row.id);
        search.fallback = search.fallback.or_else(|| self.fallback(row, account));
        for (mention, may_own) in self.mentions.iter_mut().zip(may_own) {
            *mention = (*mention).max(Some(may_own && row.status.is_live()));
        }
        None
    }

    /// An id ties a row whatever its type. A text does only where the row would be no second payment.
    fn fallback(&self, row: &Row<'_>, account: Option<Group>) -> Option<(Group, Tie)> {
        let is_by_id = matches!(self.round, Round::OperationId | Round::Id | Round::Parent);
        let is_alone = self.round == Round::Key && self.all.len() == 1;
        let takes = |kind: Kind| match (row.kind, kind) {
            // Money that is taken from a hold needs a command of its own.
            (RowKind::Operation(Kind::Capture), Kind::Authorize) => false,
            _ if is_by_id || is_alone => true,
            (_, kind) => row.fit(kind) != Fit::Yes,
        };
        let first = |kind| {
            let filter = Filter {
                kind,
                account,
                money: None,
                least_need: Need::None,
            };
            self.index.get(&filter).map(|(_, place)| self.tied(*place))
        };
        Kind::ALL
            .into_iter()
            .filter(|it| takes(*it))
            .find_map(first)
    }

    fn tied(&self, place: usize) -> (Group, Tie) {
        let Candidate { key, tie, .. } = self.all[place];
        match self.round {
            Round::OperationId | Round::Id => (key, Tie::Id),
            Round::Parent => (key, Tie::Reference),
            _ => (key, tie),
        }
    }

    /// Every command that wanted this payment canceled has had its way, so each gets the row.
    pub fn sharers(&self, row: &Row<'_>) -> Vec<Group> {
        let is_shared = self.round == Round::Id && row.kind == RowKind::Operation(Kind::Cancel);
        let sharers = if is_shared { &self.all[..] } else { &[] };
        (sharers.iter().filter(|it| it.kind == Kind::Cancel))
            .map(|it| it.key)
            .collect()
    }

    /// The keys that a row named without becoming theirs, and whether it may be their payment.
    pub fn mentioned(&self) -> impl Iterator<Item = (Group, bool)> {
        (self.all.iter()).filter_map(|it| Some((it.key, self.mentions[it.kind as usize]?)))
    }
}

/// Whether a command of this type usually leaves such a row. One order, or one id, has several types.
fn suits(row: &Row<'_>, command: Kind) -> bool {
    let is_usual = match row.kind {
        RowKind::Operation(Kind::Authorize) => matches!(command, Kind::Authorize | Kind::Charge),
        RowKind::Operation(Kind::Charge | Kind::Capture) => {
            matches!(command, Kind::Charge | Kind::Capture)
        }
        _ => true,
    };
    (is_usual || command == Kind::Custom) && row.fit(command) != Fit::No
}

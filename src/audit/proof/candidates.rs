//! Chooses among the keys that answer to one of a row's names.

use derive_more::Constructor;
use foldhash::HashMap;

use super::row::Fit;
use super::survey::id_sort;
use super::ties::{Candidate, Kin, Need, Round, Search, by_account, by_target, by_text};
use super::{Group, Row, RowKind, Tie};
use crate::payment::{Kind, Money};

/// They are indexed, so that a row costs the same however many there are.
pub struct Candidates {
    round: Round,
    all: Vec<Candidate>,
    /// How many pass each filter, and the first of them.
    index: HashMap<Filter, (u32, usize)>,
    /// The holds among them, by the sort of their ids. `None` stands for several.
    holds: HashMap<u64, Option<Group>>,
    /// For each type, whether a row that went to no key might be the payment of such a command.
    mentions: [Option<bool>; Kind::ALL.len()],
}

/// What is absent matches any.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Constructor)]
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
                        let filter = Filter::new(it.kind, account, money, least_need);
                        index.entry(filter).or_insert((0, place)).0 += 1;
                    }
                }
            }
        }
        let mut holds = HashMap::default();
        for (hold, sort) in all.iter().filter_map(|it| it.hold) {
            let known = holds.entry(sort);
            known.and_modify(|it| *it = None).or_insert(Some(hold));
        }
        Self {
            round,
            holds,
            all,
            index,
            mentions: Default::default(),
        }
    }

    /// The one key whose payment the row is. Failing that, `search` notes what this round has shown.
    pub fn owner(&mut self, row: &Row<'_>, search: &mut Search) -> Option<(Group, Tie)> {
        if self.round == Round::Kin {
            self.note_kin(row, search);
            return None;
        }
        let account = (row.account.filter(|_| self.round.is_by_text())).map(by_account);
        let by_order = self.round > Round::Key;
        // An order may have refunds that were made by hand, beside ours.
        let needs_amount = |kind| row.fit(kind) != Fit::Yes || (by_order && row.is_refund());
        let matches = |kind, money: Option<Money>, least_need| {
            let money = money.or(row.money.filter(|_| needs_amount(kind)));
            let filter = Filter::new(kind, account, money, least_need);
            let is_possible = suits(row, kind) && (money.is_some() || !needs_amount(kind));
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
            let of_kind = |kind| Filter::new(kind, account, row.money, Need::Open);
            let mut others = Kind::ALL.into_iter().filter(|kind| *kind != owner.kind);
            row.money.is_some() && others.any(|kind| self.index.contains_key(&of_kind(kind)))
        };
        let acts_on_another = |owner: &Candidate| {
            let differs = |(id, (target, sort))| id_sort(id) == sort && by_target(id) != target;
            owner.tie == Tie::Reference
                && row.is_refund()
                && row.parent_id.zip(owner.target).is_some_and(differs)
        };
        let is_sure = |owner| {
            has_its_key(owner)
                && !(self.round.is_by_text() && (has_rival(owner) || acts_on_another(owner)))
        };
        let found = (narrowings.into_iter()).find_map(|it| Some((only(it)?, it.0)));
        if let Some((place, by_amount)) = found.filter(|(place, _)| is_sure(&self.all[*place])) {
            let ((key, tie), owner) = (self.tied(place), &self.all[place]);
            let mut misread = by_amount.into_iter().flat_map(in_other_units);
            let rests_on_unit = misread.any(|money| all(Some(money), Need::None).next().is_some());
            // It may be that command's own row under a wrong label, so it must settle nothing.
            if by_order && search.kin == Kin::Same {
                self.mentions[owner.kind as usize] = Some(true);
            }
            if by_order && self.round.is_by_text() && self.is_contested(row, owner, search) {
                return Some((key, Tie::Contested));
            }
            return Some((key, if rests_on_unit { Tie::Unit } else { tie }));
        }
        let may_own = Kind::ALL.map(|kind| matches(kind, None, Need::None).is_some());
        search.is_name_known |= self.round.is_by_text() && may_own.contains(&true);
        search.is_key_shared |= self.round == Round::Key && may_own.contains(&true);
        self.note_kin(row, search);
        if let (None, Some(place)) = (search.fallback, self.fallback(row, account)) {
            (search.fallback, search.target) = (Some(self.tied(place)), self.all[place].as_target);
        }
        for (mention, may_own) in self.mentions.iter_mut().zip(may_own) {
            *mention = (*mention).max(Some(may_own && row.status.is_live()));
        }
        None
    }

    fn note_kin(&self, row: &Row<'_>, search: &mut Search) {
        let Some(&Candidate { key, as_target, .. }) =
            self.all.first().filter(|_| self.round <= Round::Kin)
        else {
            return;
        };
        if self.round == Round::Id && row.ids().all(|id| id == row.id) {
            search.kin = Kin::Same;
        } else if search.kin == Kin::None {
            search.kin = Kin::Of { key, as_target };
        }
    }

    /// Whether a row with the owner's reference is, or may be, of a payment that the owner does not act on.
    fn is_contested(&self, row: &Row<'_>, owner: &Candidate, search: &Search) -> bool {
        let target = owner.target.map(|(target, _)| target);
        let ids = || row.ids().chain(row.parent_id);
        if target.is_some() && ids().any(|id| Some(by_target(id)) == target) {
            return false;
        }
        match search.kin {
            Kin::Of { key, .. } if key == owner.key => false,
            Kin::Of { as_target, .. } if target.is_some() => as_target != target,
            // A refund may name only its order.
            Kin::Of { .. } => owner.kind != Kind::Refund,
            // An id of another sort cannot show that the row is no capture of the order's hold.
            _ => {
                matches!(owner.kind, Kind::Charge | Kind::Capture)
                    && self.holds.iter().any(|(sort, hold)| {
                        (hold.is_none() || *hold != target) && ids().all(|id| id_sort(id) != *sort)
                    })
            }
        }
    }

    /// An id ties a row whatever its type. A text does only where the row would be no second payment.
    fn fallback(&self, row: &Row<'_>, account: Option<Group>) -> Option<usize> {
        let is_by_id = matches!(self.round, Round::OperationId | Round::Id | Round::Parent);
        let is_alone = self.round == Round::Key && self.all.len() == 1;
        let takes = |kind: Kind| match (row.kind, kind) {
            // Money that is taken from a hold needs a command of its own.
            (RowKind::Operation(Kind::Capture), Kind::Authorize) => false,
            _ if is_by_id || is_alone => true,
            (_, kind) => row.fit(kind) != Fit::Yes,
        };
        let mut kinds = Kind::ALL.into_iter().filter(|it| takes(*it));
        let of_kind = |kind| Filter::new(kind, account, None, Need::None);
        kinds.find_map(|kind| self.index.get(&of_kind(kind)).map(|(_, place)| *place))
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
pub(super) fn suits(row: &Row<'_>, command: Kind) -> bool {
    let is_usual = match row.kind {
        RowKind::Operation(Kind::Authorize) => matches!(command, Kind::Authorize | Kind::Charge),
        RowKind::Operation(Kind::Charge | Kind::Capture) => {
            matches!(command, Kind::Charge | Kind::Capture | Kind::Authorize)
        }
        _ => true,
    };
    (is_usual || command == Kind::Custom) && row.fit(command) != Fit::No
}

/// What an amount would be, had major units been taken for minor ones or the reverse.
fn in_other_units(money: Money) -> impl Iterator<Item = Money> {
    let scale = 10_u64.pow(money.currency.exponent());
    let larger = money.amount.checked_mul(scale);
    let smaller = (money.amount.is_multiple_of(scale)).then(|| money.amount / scale);
    itertools::chain(larger, smaller)
        .filter(move |amount| *amount != money.amount)
        .map(move |amount| Money { amount, ..money })
}

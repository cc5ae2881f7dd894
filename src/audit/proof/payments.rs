//! Merges the rows that tell of one payment, and keeps apart those that only share an id.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::row::Fit;
use super::{Period, Refunded, Row, RowStatus, Tie};
use crate::payment::{Kind, Money};

#[derive(Clone, Copy)]
pub struct Payment<'a> {
    /// The row that tells most about it.
    pub row: &'a Row<'a>,
    /// The strongest tie of any of its rows.
    pub tie: Tie,
    pub status: RowStatus,
    /// From its first row to its last.
    pub time: Option<Period>,
    pub refunded: Refunded,
    /// Its rows disagree: they may be two payments, or one that was undone.
    pub is_contradictory: bool,
}

impl Payment<'_> {
    /// Whether it has only the order's reference and amount, under a label that is not the command's.
    pub fn is_only_alike(&self, command: Kind) -> bool {
        self.tie >= Tie::Reference && self.row.fit(command) != Fit::Yes
    }
}

#[derive(Default)]
pub struct Merged<'a> {
    /// In the order of the files.
    pub payments: Vec<Payment<'a>>,
    /// The other rows of those payments.
    pub repeats: Vec<&'a Row<'a>>,
    /// Each row, with the name of its operation.
    unmerged: Vec<(Name<'a>, Payment<'a>)>,
}

/// A row that has no id stands for itself.
type Name<'a> = (&'a str, [u8; 4]);

/// What a row that names no operation may share with one that does.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Link<'a> {
    Line([u8; 4]),
    Payment(&'a str),
    /// The hold that the operation captured, which may have an id of its own.
    Hold(&'a str),
}

impl<'a> Link<'a> {
    fn own(row: &Row<'a>) -> impl Iterator<Item = Self> + use<'a> {
        chain(row.marks.serial.map(Self::Line), [Self::Payment(row.id)])
    }
}

impl<'a> Merged<'a> {
    pub(super) fn clear(&mut self) {
        self.payments.clear();
        self.repeats.clear();
        self.unmerged.clear();
    }

    pub(super) fn add(&mut self, row: &'a Row<'a>, tie: Tie, command: Option<Kind>) {
        let wants_hold = command == Some(Kind::Authorize);
        let status = match row.status {
            RowStatus::Authorized if wants_hold => RowStatus::Succeeded,
            RowStatus::Authorized => RowStatus::Pending,
            RowStatus::Succeeded
                if row.is_hold() && matches!(command, Some(Kind::Charge | Kind::Capture)) =>
            {
                RowStatus::Pending
            }
            RowStatus::EndedHold if !wants_hold => RowStatus::Failed,
            status => status,
        };
        let name = match row.operation_id.unwrap_or(row.id) {
            "" => ("", row.marks.cells.unwrap_or_default()),
            id => (id, [0; 4]),
        };
        let payment = Payment {
            row,
            tie,
            status,
            time: row.time,
            refunded: row.refunded,
            is_contradictory: false,
        };
        self.unmerged.push((name, payment));
    }

    /// `is_refused` if payonce knows that the payment did not go through.
    pub(super) fn merge(&mut self, money: Option<Money>, is_refused: bool) {
        if self.unmerged.len() < 2 {
            return self.payments.extend(self.unmerged.first().map(|it| it.1));
        }
        self.name_operations();
        let mut rows = std::mem::take(&mut self.unmerged);
        rows.sort_unstable_by_key(|(name, Payment { row, status, .. })| {
            let rank = (*status, row.money == money, !row.is_hold());
            (*name, Reverse(rank), row.time, content(row), place(row))
        });
        for rows in rows.chunk_by(|a, b| a.0 == b.0) {
            self.merge_operation(rows.iter().map(|it| it.1).collect(), is_refused);
        }
        self.unmerged = rows;
        self.payments.sort_unstable_by_key(|it| place(it.row));
    }

    /// A row that names no operation is an early stage of one, or another report's line for it.
    fn name_operations(&mut self) {
        let mut operations = BTreeMap::new();
        for ((name, _), Payment { row, status, .. }) in &self.unmerged {
            let own = Link::own(row).filter(|_| row.operation_id.is_some());
            let hold = row.parent_id.filter(|id| *id != row.id).map(Link::Hold);
            for link in own.chain(hold) {
                let first = operations.entry(link).or_insert((!status.is_live(), *name));
                *first = (!status.is_live(), *name).min(*first);
            }
        }
        for (name, Payment { row, .. }) in &mut self.unmerged {
            let hold = row.is_hold().then_some(Link::Hold(row.id));
            let mut linked = chain(Link::own(row), hold).filter_map(|link| operations.get(&link));
            if let Some((false, id)) = linked.next().filter(|_| row.operation_id.is_none()) {
                name.0 = id;
            }
        }
    }

    /// `rows` share a name, and the most telling is first.
    fn merge_operation(&mut self, rows: Vec<Payment<'a>>, is_refused: bool) {
        let with_status = |status| rows.iter().filter(move |it| it.status == status);
        let is_after = |status, earlier: RowStatus| {
            let ends = with_status(earlier).map(|it| it.time.unwrap_or(Period::ALWAYS).until_ms);
            let end_ms = ends.max();
            with_status(status).any(|it| it.time.map(|time| time.from_ms) > end_ms)
        };
        // Files may each give the state at their export, and nothing says which is the newer.
        let stands_beside = |status, other| {
            let is_alone =
                |it: &Payment<'_>| with_status(other).all(|other| other.row.file != it.row.file);
            with_status(status).any(is_alone) && !is_after(other, status)
        };
        let mut whole = rows[0];
        for row in &rows {
            whole.tie = whole.tie.min(row.tie);
            whole.refunded = whole.refunded.max(row.refunded);
            whole.time = (whole.time.into_iter().chain(row.time)).reduce(Period::joined);
        }
        let mut separate = Vec::new();
        match whole.status {
            RowStatus::Succeeded => {
                // A charge can be tried again under its id, and money going out can only bounce.
                let has_bounced = whole.row.fit(Kind::Charge) != Fit::Yes
                    && with_status(RowStatus::Failed).next().is_some()
                    && !is_after(RowStatus::Succeeded, RowStatus::Failed);
                if has_bounced {
                    whole.status = RowStatus::Failed;
                }
                let successes = with_status(RowStatus::Succeeded).map(|it| it.row);
                let are_unclear;
                (separate, are_unclear) = tell_apart(successes.collect());
                whole.is_contradictory = are_unclear
                    || has_bounced
                    || is_after(RowStatus::Failed, RowStatus::Succeeded)
                    || stands_beside(RowStatus::Failed, RowStatus::Succeeded);
            }
            RowStatus::Failed if is_after(RowStatus::Pending, RowStatus::Failed) => {
                whole.status = RowStatus::Pending;
            }
            RowStatus::Failed if !is_refused => {
                whole.is_contradictory = stands_beside(RowStatus::Pending, RowStatus::Failed);
            }
            _ => {}
        }
        if separate.len() < 2 {
            separate = vec![whole.row];
        }
        separate.sort_unstable_by_key(|row| std::ptr::from_ref(*row));
        let is_shown = |row: &&Row<'_>| {
            let address = std::ptr::from_ref(*row).cast();
            (separate.binary_search_by_key(&address, |row| std::ptr::from_ref(*row))).is_ok()
        };
        (self.repeats).extend(rows.iter().map(|it| it.row).filter(|row| !is_shown(row)));
        (self.payments).extend(separate.iter().map(|row| Payment { row, ..whole }));
    }

    /// Those that moved money, or still may.
    pub fn live(&self) -> impl Iterator<Item = &Payment<'a>> + Clone {
        self.payments.iter().filter(|it| it.status.is_live())
    }

    pub fn succeeded(&self) -> impl Iterator<Item = &Payment<'a>> + Clone {
        (self.payments.iter()).filter(|it| it.status == RowStatus::Succeeded)
    }

    pub fn has_live(&self) -> bool {
        self.live().next().is_some()
    }

    pub fn has_success(&self) -> bool {
        self.succeeded().next().is_some()
    }

    pub fn rows(&self) -> impl Iterator<Item = &'a Row<'a>> + Clone {
        (self.payments.iter().map(|it| it.row)).chain(self.repeats.iter().copied())
    }
}

/// Finds the separate payments among successes that share an id, and says whether some rows might be
/// either. A payment passes each stage once, so two different rows of one stage are two payments.
fn tell_apart<'a>(mut rows: Vec<&'a Row<'a>>) -> (Vec<&'a Row<'a>>, bool) {
    rows.sort_unstable_by_key(|row| (content(row), row.time, place(row)));
    // Only a known export may have one stage gross and another net.
    let of_unknown_layout = rows.iter().filter(|row| row.marks.cells.is_some());
    let mut are_unclear = !of_unknown_layout.clone().map(|row| row.money).all_equal();
    // Nor is it known that one payment has rows of two types, unless one is its capture.
    let mut kinds = BTreeMap::new();
    for row in of_unknown_layout {
        let kind = (!row.takes_money()).then_some(row.kind);
        are_unclear |= *kinds.entry(row.file).or_insert(kind) != kind;
    }
    let mut most = Vec::new();
    for stage in rows.chunk_by(|a, b| a.marks.stage == b.marks.stage) {
        let mut separate = stage.to_vec();
        separate.dedup_by(|row, kept| {
            let times = row.time.zip(kept.time);
            let is_at_once = times.is_none_or(|(one, other)| one.overlaps(other));
            // Two files may differ in their time zones, and one file in a column that is not read.
            let is_same_time = times.is_none_or(|(one, other)| one == other);
            let (is_same, is_sure) = match row.file == kept.file {
                true => (is_same_time, row.marks.cells == kept.marks.cells),
                false => (true, is_at_once),
            };
            let is_same = is_same && content(row) == content(kept);
            are_unclear |= is_same && !is_sure;
            is_same
        });
        if separate.len() > most.len() {
            most = separate;
        }
    }
    (most, are_unclear)
}

fn content(row: &Row<'_>) -> impl Ord + use<> {
    (row.marks.stage, row.marks.serial, row.money)
}

/// It only chooses which of equal rows is cited.
fn place(row: &Row<'_>) -> (u32, u64) {
    (row.file, row.line)
}

//! A history as the gateway exports it, and the ways in which an export is spoiled.

use fastrand::Rng;
use payonce::payment::{KeyId, Money, Status};

use crate::history::{Booking, History, Key};

const COLUMNS: &str =
    "id,key,account,idempotency_key,reference,type,amount,currency,status,created";

#[derive(Clone)]
pub struct Line {
    id: String,
    /// The gateway key, the account, the caller's key and the order's reference.
    names: [String; 4],
    kind: &'static str,
    money: Money,
    status: &'static str,
    at_ms: u64,
    /// payonce knows that it succeeded.
    is_known: bool,
    is_a_double: bool,
    /// An open command of another type has the same amount.
    has_open_twin: bool,
}

pub struct Export {
    pub rows: Vec<Line>,
    pub options: Vec<&'static str>,
    pub spoils: Vec<Spoil>,
    is_in_major_units: bool,
    time_format: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spoil {
    DropColumns,
    DropSomeKeys,
    RenameKeys,
    Convert,
    OtherUnit,
    ShiftZone,
    SkewClock,
    CoarsenTimes,
    Relabel,
    Repeat,
    CutOff,
    ShuffleAndCutOff,
}

use Spoil::*;

pub const SPOILS: [Spoil; 12] = [
    DropColumns,
    DropSomeKeys,
    RenameKeys,
    Convert,
    OtherUnit,
    ShiftZone,
    SkewClock,
    CoarsenTimes,
    Relabel,
    Repeat,
    CutOff,
    ShuffleAndCutOff,
];

impl Export {
    pub fn of(history: &History) -> Self {
        let line = |key: &Key, booking: &Booking, status, is_a_double| Line {
            id: booking.id.clone(),
            names: [
                KeyId::of(key.account, &key.key).to_string(),
                key.account.into(),
                key.key.clone(),
                key.reference.clone(),
            ],
            kind: key.kind.as_str(),
            money: key.money,
            status,
            at_ms: booking.at_ms,
            is_known: key.told == Status::Succeeded && key.payments.len() == 1,
            is_a_double,
            has_open_twin: (history.keys.iter()).any(|it| {
                it.told == Status::Unknown && it.kind != key.kind && it.money == key.money
            }),
        };
        let mut rows = Vec::new();
        for key in &history.keys {
            rows.extend(
                key.payments
                    .iter()
                    .map(|it| line(key, it, "succeeded", key.payments.len() > 1)),
            );
            rows.extend(
                key.refusal
                    .iter()
                    .map(|it| line(key, it, "declined", false)),
            );
        }
        rows.sort_by_key(|row| row.at_ms);
        Self {
            rows,
            options: Vec::new(),
            spoils: Vec::new(),
            is_in_major_units: false,
            time_format: "%Y-%m-%d %H:%M:%S",
        }
    }

    pub fn spoil(&mut self, random: &mut Rng) {
        while self.spoils.is_empty() {
            self.spoils = SPOILS
                .into_iter()
                .filter(|it| random.u8(..10) < if *it == DropColumns { 6 } else { 2 })
                .collect();
        }
        for spoil in self.spoils.clone() {
            self.apply(spoil, random);
        }
    }

    fn apply(&mut self, spoil: Spoil, random: &mut Rng) {
        let rows = &mut self.rows;
        match spoil {
            DropColumns => {
                let is_kept = [
                    false,
                    random.u8(..4) == 0,
                    random.u8(..3) == 0,
                    random.u8(..3) > 0,
                ];
                for row in rows {
                    (row.names.iter_mut().zip(is_kept))
                        .filter(|it| !it.1)
                        .for_each(|it| it.0.clear());
                }
            }
            DropSomeKeys => (rows.iter_mut().filter(|_| random.u8(..3) == 0))
                .for_each(|row| row.names = Default::default()),
            // As a request's template may do.
            RenameKeys => rows.iter_mut().for_each(|row| {
                row.names[0].clear();
                row.names[2].insert_str(0, "web-");
            }),
            Convert => {
                let settled_in = ["NZD", "USD", "EUR"][random.usize(..3)].parse().unwrap();
                for row in rows
                    .iter_mut()
                    .filter(|row| row.money.currency != settled_in)
                {
                    row.money = Money {
                        amount: row.money.amount * 17 / 10 / 100 * 100,
                        currency: settled_in,
                    };
                }
            }
            OtherUnit => match random.bool() {
                true => self.is_in_major_units = true,
                false => self.options.extend(["--amounts", "major"]),
            },
            ShiftZone | SkewClock => {
                let minutes = match spoil {
                    ShiftZone => [-480, -60, 60, 330, 780],
                    _ => [-9, -3, -1, 3, 9],
                };
                let shift_ms = random.choice(minutes).unwrap() * 60_000;
                rows.iter_mut()
                    .for_each(|row| row.at_ms = row.at_ms.saturating_add_signed(shift_ms));
            }
            CoarsenTimes => {
                self.time_format = ["%Y-%m-%d %H:%M", "%Y-%m-%d", ""][random.usize(..3)]
            }
            Relabel => {
                let label = [
                    "payout",
                    "adjustment",
                    "fee",
                    "charge",
                    "transfer",
                    "refund",
                    "",
                ][random.usize(..7)];
                let share = random.u8(1..=4);
                // To any reader, a second charge that is labelled as a refund is a refund of the first,
                // and one that is labelled as its open twin is that twin's payment.
                let is_open_to_it = |row: &&mut Line| {
                    !(row.is_a_double && (label == "refund" || row.has_open_twin))
                };
                (rows
                    .iter_mut()
                    .filter(is_open_to_it)
                    .filter(|_| random.u8(..4) < share))
                .for_each(|row| row.kind = label);
            }
            Repeat => {
                let copies = Vec::from_iter(rows.iter().filter(|_| random.bool()).cloned());
                rows.extend(copies);
                rows.sort_by_key(|row| row.at_ms);
            }
            CutOff => match (random.bool(), random.usize(1..rows.len())) {
                (true, place) => rows.truncate(place),
                (false, place) => drop(rows.drain(..place)),
            },
            ShuffleAndCutOff => {
                let mut left = rows.clone();
                random.shuffle(&mut left);
                left.truncate(random.usize(1..=rows.len()));
                // No reader could tell that a file was cut, unless a known payment is gone from within it.
                let times = || left.iter().filter(|row| row.is_known).map(|row| row.at_ms);
                let (first_ms, last_ms) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
                let is_gone = |row: &Line| row.is_known && left.iter().all(|it| it.id != row.id);
                if rows.iter().any(|row| {
                    is_gone(row) && first_ms + 1000 < row.at_ms && row.at_ms + 1000 < last_ms
                }) {
                    *rows = left;
                }
            }
        }
    }

    pub fn text(&self) -> String {
        let line = |row: &Line| {
            let Line {
                id,
                kind,
                status,
                money,
                ..
            } = row;
            let scale = 10_u64.pow(money.currency.exponent() * u32::from(self.is_in_major_units));
            let time = jiff::Timestamp::from_millisecond(row.at_ms as i64).unwrap();
            let (names, created) = (row.names.join(","), time.strftime(self.time_format));
            // A column that payonce does not read, and that tells a second capture from a copy.
            let batch = row.at_ms % 1_000_003;
            format!(
                "{id},{names},{kind},{},{},{status},{created},{batch}\n",
                money.amount / scale,
                money.currency
            )
        };
        format!(
            "{COLUMNS},batch\n{}",
            String::from_iter(self.rows.iter().map(line))
        )
    }
}

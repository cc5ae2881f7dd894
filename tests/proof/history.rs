//! What really happened: the commands, what payonce was told, and the money that moved.

use std::collections::BTreeMap;

use fastrand::Rng;
use payonce::payment::{Kind, Money, Status};

pub const OLDER_PAYMENT: &str = "pay_old";
pub const BEGINNING_MS: u64 = 1_800_000_000_000;
pub const LANDS_WITHIN_MS: u64 = 120_000;
const ACCOUNTS: [&str; 2] = ["shop-7", "shop-8"];
const CURRENCIES: [&str; 3] = ["USD", "EUR", "JPY"];
const KINDS: [Kind; 3] = [Kind::Charge, Kind::Refund, Kind::Transfer];
/// Few, so that payments often look alike, and some a hundred times another.
const PRICES: [u64; 6] = [500, 1000, 2000, 2500, 100_000, 200_000];

#[derive(Clone, Debug)]
pub struct Key {
    pub account: &'static str,
    pub key: String,
    pub reference: String,
    pub kind: Kind,
    pub money: Money,
    pub target: Option<String>,
    pub born_ms: u64,
    /// What the gateway answered. With `unknown` or `pending`, the key is open.
    pub told: Status,
    pub told_id: Option<String>,
    /// The money that moved. More than one is a double charge.
    pub payments: Vec<Booking>,
    /// A refusal that the gateway lists.
    pub refusal: Option<Booking>,
}

#[derive(Clone, Debug)]
pub struct Booking {
    pub id: String,
    pub at_ms: u64,
}

pub struct History {
    pub keys: Vec<Key>,
    pub now_ms: u64,
}

impl History {
    pub fn draw(random: &mut Rng) -> Self {
        let span_ms = [60_000, 3 * 3_600_000, 72 * 3_600_000][random.usize(..3)];
        let end_ms = BEGINNING_MS + span_ms + 2 * LANDS_WITHIN_MS + 3_600_000;
        let mut history = Self {
            keys: Vec::new(),
            now_ms: end_ms + 60_000,
        };
        let (accounts, currencies) = (
            &ACCOUNTS[..random.usize(1..=2)],
            &CURRENCIES[..random.usize(1..=3)],
        );
        // Ordinary trade before and after, so that a whole export shows its period.
        for at_ms in [BEGINNING_MS - 60_000, end_ms] {
            for (place, kind) in KINDS.into_iter().enumerate() {
                let order = Order {
                    account: accounts[place % accounts.len()],
                    reference: format!("plain-{}", history.keys.len()),
                    currency: currencies[place % currencies.len()],
                };
                history.add(
                    &order,
                    kind,
                    7700,
                    at_ms + place as u64,
                    Status::Succeeded,
                    random,
                );
            }
        }
        let plants_doubles = random.bool();
        for number in 0..random.usize(4..20) {
            let order = Order {
                account: random.choice(accounts).unwrap(),
                // Accounts number their orders alike.
                reference: format!("order-{}", number / accounts.len()),
                currency: random.choice(currencies).unwrap(),
            };
            history.add_order(
                &order,
                BEGINNING_MS + random.u64(..span_ms),
                plants_doubles,
                random,
            );
        }
        for _ in 0..usize::from(plants_doubles) * random.usize(..3) {
            history.charge_again(random);
        }
        history
    }

    fn add_order(&mut self, order: &Order, mut at_ms: u64, may_pay_twice: bool, random: &mut Rng) {
        use Status::*;
        let mut amount = random.choice(PRICES).unwrap();
        let first_kind = if random.u8(..5) == 0 {
            Kind::Transfer
        } else {
            Kind::Charge
        };
        for step in 0..random.usize(1..=3) {
            let told = [
                Succeeded, Succeeded, Succeeded, Declined, Failed, Unknown, Unknown, Pending,
            ];
            let kind = if step > 0 && random.u8(..3) == 0 {
                Kind::Refund
            } else {
                first_kind
            };
            if random.bool() {
                amount = random.choice(PRICES).unwrap();
            }
            self.add(
                order,
                kind,
                amount,
                at_ms,
                random.choice(told).unwrap(),
                random,
            );
            if !may_pay_twice && self.has_a_double() {
                self.keys.pop();
            }
            at_ms += [1, 2000, 30_000][random.usize(..3)];
        }
    }

    fn add(
        &mut self,
        order: &Order,
        kind: Kind,
        amount: u64,
        born_ms: u64,
        told: Status,
        random: &mut Rng,
    ) {
        let late_ms = if told == Status::Unknown {
            LANDS_WITHIN_MS
        } else {
            150
        };
        let booking = Booking {
            id: format!("pay_{:08x}", random.u32(..)),
            at_ms: born_ms + random.u64(1..late_ms),
        };
        let is_charged = matches!(told, Status::Succeeded | Status::Pending)
            || (told == Status::Unknown && random.bool());
        // The first payment, or one from before this history. So a refund undoes no double.
        let first = self.keys.first().filter(|_| random.bool());
        let refunded = (first.and_then(|key| key.told_id.clone()))
            .unwrap_or(format!("{OLDER_PAYMENT}{}", self.keys.len()));
        let is_its_account = |key: &&Key| key.account == order.account;
        self.keys.push(Key {
            account: order.account,
            // Accounts number their keys alike too.
            key: format!("key-{}", self.keys.iter().filter(is_its_account).count()),
            reference: order.reference.clone(),
            kind,
            money: Money {
                amount,
                currency: order.currency.parse().unwrap(),
            },
            target: (kind == Kind::Refund).then_some(refunded),
            born_ms,
            told,
            told_id: (!matches!(told, Status::Unknown | Status::Failed))
                .then(|| booking.id.clone()),
            refusal: (told == Status::Declined && random.bool()).then(|| booking.clone()),
            payments: Vec::from_iter(is_charged.then_some(booking)),
        });
    }

    fn charge_again(&mut self, random: &mut Rng) {
        let traded = self.keys[2 * KINDS.len()..].iter_mut();
        let Some(key) = random.choice(Vec::from_iter(traded.filter(|key| key.payments.len() == 1)))
        else {
            return;
        };
        let first = &key.payments[0];
        let second = Booking {
            // Two captures of one payment share its id.
            id: match random.u8(..4) {
                0 => first.id.clone(),
                _ => format!("pay_{:08x}", random.u32(..)),
            },
            at_ms: first.at_ms + [2000, 60_000, 1_800_000][random.usize(..3)],
        };
        key.payments.push(second);
    }

    /// One key paid twice, or the same payment under two keys.
    pub fn has_a_double(&self) -> bool {
        let mut counts = BTreeMap::new();
        for key in &self.keys {
            let same = (
                key.account,
                &key.reference,
                key.kind,
                key.money.to_string(),
                &key.target,
            );
            *counts.entry(same).or_insert(0) += key.payments.len();
        }
        counts.values().any(|count| *count > 1)
    }
}

struct Order {
    account: &'static str,
    reference: String,
    currency: &'static str,
}

//! Exact amounts of money.

use std::cell::Cell;
use std::cmp::Ordering;

use derive_more::Display;
use serde::{Deserialize, Serialize};

/// An ISO 4217 code in upper case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, Serialize, Deserialize)]
#[display("{}", self.as_str())]
pub struct Currency([u8; 3]);

/// The derived order is the same, but calls `memcmp`, and an audit compares currencies for each row.
impl Ord for Currency {
    fn cmp(&self, other: &Self) -> Ordering {
        let number = |&Self([a, b, c]): &Self| u32::from_be_bytes([0, a, b, c]);
        number(self).cmp(&number(other))
    }
}

impl PartialOrd for Currency {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Money {
    /// In the currency's minor units.
    pub amount: u64,
    pub currency: Currency,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("is not the ISO 4217 code of a currency, such as USD")]
pub struct UnknownCurrency;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inexact {
    TooFine,
    TooLarge,
}

/// The number that these ASCII digits spell, times ten to a power, if that is a whole number.
pub fn times_power_of_ten(
    mut digits: impl Iterator<Item = u8> + Clone,
    power: i64,
) -> Result<u64, Inexact> {
    let whole_digits = (digits.clone().count() as i64 + power.min(0)).max(0) as usize;
    // Twenty zeros overflow any number but zero.
    let zeros = std::iter::repeat_n(b'0', power.clamp(0, 20) as usize);
    let mut whole = digits.by_ref().take(whole_digits).chain(zeros);
    let sum = whole.try_fold(0_u64, |sum, digit| {
        sum.checked_mul(10)?.checked_add(u64::from(digit - b'0'))
    });
    let sum = sum.ok_or(Inexact::TooLarge)?;
    match digits.all(|digit| digit == b'0') {
        true => Ok(sum),
        false => Err(Inexact::TooFine),
    }
}

impl Currency {
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    /// How many decimal places a major unit has: 2 for USD, 0 for JPY, 3 for KWD.
    pub fn exponent(self) -> u32 {
        self.listed_exponent().map_or(0, u32::from)
    }

    /// Spells an amount of minor units, as in `19.99 USD`.
    pub fn in_major_units(self, amount: u128) -> String {
        let scale = 10_u128.pow(self.exponent());
        match self.exponent() as usize {
            0 => format!("{amount} {self}"),
            places => format!("{}.{:0places$} {self}", amount / scale, amount % scale),
        }
    }

    fn listed_exponent(self) -> Option<u16> {
        // The list compares a code with every other, and each command asks. Most ask the same.
        thread_local!(static LAST: Cell<([u8; 3], Option<u16>)> = const { Cell::new(([0; 3], None)) });
        if LAST.get().0 != self.0 {
            let listed = iso_currency::Currency::from_code(self.as_str());
            LAST.set((self.0, listed.and_then(|listed| listed.exponent())));
        }
        LAST.get().1
    }
}

impl std::str::FromStr for Currency {
    type Err = UnknownCurrency;

    /// Takes either letter case. Codes with no minor unit, such as gold's, are refused.
    fn from_str(code: &str) -> Result<Self, UnknownCurrency> {
        let letters: [u8; 3] = code.as_bytes().try_into().map_err(|_| UnknownCurrency)?;
        let currency = Self(letters.map(|letter| letter.to_ascii_uppercase()));
        currency.listed_exponent().ok_or(UnknownCurrency)?;
        Ok(currency)
    }
}

impl std::fmt::Display for Money {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&self.currency.in_major_units(self.amount.into()))
    }
}

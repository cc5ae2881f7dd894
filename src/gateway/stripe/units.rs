//! Stripe's amounts, which are not always in the minor units of ISO 4217.

use crate::payment::{Currency, Money};

/// How many decimal places Stripe gives a currency.
fn exponent(currency: Currency) -> Result<u32, String> {
    match (currency.as_str(), currency.exponent()) {
        ("ISK", _) => Ok(2),
        ("MGA", _) => Ok(0),
        ("BHD" | "JOD" | "KWD" | "OMR" | "TND", _) => Ok(3),
        // Stripe lists UGX both with two decimal places and with none.
        ("UGX" | "UYI", _) | (_, 3..) => Err(format!(
            "Stripe's unit for {currency} is not certain, so no amount in it is sent"
        )),
        (_, places) => Ok(places),
    }
}

/// The `amount` that Stripe takes for exactly this money. Nothing is ever rounded.
pub fn to_stripe(money: Money) -> Result<u64, String> {
    let places = exponent(money.currency)?;
    rescale(money.amount, money.currency.exponent(), places)
        // Stripe uses only two of three places.
        .filter(|amount| places < 3 || amount.is_multiple_of(10))
        .ok_or_else(|| {
            let currency = money.currency;
            format!("the amount cannot be written exactly in Stripe's unit for {currency}")
        })
}

/// The money that one of Stripe's amounts stands for.
pub fn from_stripe(amount: u64, currency: Currency) -> Result<Money, String> {
    let amount = rescale(amount, exponent(currency)?, currency.exponent())
        .ok_or_else(|| format!("Stripe's amount is not a whole minor unit of {currency}"))?;
    Ok(Money { amount, currency })
}

fn rescale(amount: u64, from_places: u32, to_places: u32) -> Option<u64> {
    let scale = 10_u64.pow(from_places.abs_diff(to_places));
    if to_places >= from_places {
        return amount.checked_mul(scale);
    }
    amount.is_multiple_of(scale).then(|| amount / scale)
}

//! A command's amount, turned into minor units exactly or not at all.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::envelope::base64;
use super::json::Members;
use super::{Currency, Inexact, times_power_of_ten};

const NOT_POSITIVE: &str = "must be more than zero";
const TOO_LARGE: &str = "is too large";
const NOT_MINOR: &str = "must be a whole number of minor units (1999 for 19.99 USD), with no decimal \
    point, exponent or separator";
const NOT_MINOR_IN_TOPIC: &str = "must be a whole number of minor units (1999 for 19.99 USD), with no \
    decimal point, exponent or separator, unless commands.amounts is `major`. A decimal in base64 needs its schema";
const NOT_MAJOR: &str = "must be a number of major units (19.99 for 19.99 USD), with no symbol or \
    separator. A decimal in base64 needs its schema";
const NOT_A_DECIMAL: &str = "is not a Kafka Connect decimal: base64, with a scale";

/// The same cause, for a record that the `commands` settings apply to.
pub fn naming_the_setting(cause: &'static str) -> &'static str {
    match cause {
        NOT_MINOR => NOT_MINOR_IN_TOPIC,
        other => other,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    #[default]
    Minor,
    Major,
}

impl Unit {
    pub fn read_text(self, text: &str, currency: Currency) -> Result<u64, &'static str> {
        match self {
            Self::Minor => match text.parse::<i64>() {
                Ok(amount @ 1..) => Ok(amount.unsigned_abs()),
                Ok(_) => Err(NOT_POSITIVE),
                Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow => {
                    Err(TOO_LARGE)
                }
                Err(_) => Err(NOT_MINOR),
            },
            Self::Major if text.starts_with('-') => Err(NOT_POSITIVE),
            Self::Major => {
                let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
                let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
                let is_digits =
                    |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
                let exponent = exponent.parse::<i32>().ok();
                let exponent = exponent.filter(|_| is_digits(whole) && is_digits(fraction));
                let power = i64::from(exponent.ok_or(NOT_MAJOR)?) - fraction.len() as i64;
                self.scale(whole.bytes().chain(fraction.bytes()), power, currency)
            }
        }
    }

    /// `unscaled` is a whole number in two's complement, most significant byte first, in base64.
    pub fn read_decimal(
        self,
        unscaled: &RawValue,
        scale: Option<i32>,
        currency: Currency,
    ) -> Result<u64, &'static str> {
        let (bytes, scale) = base64(unscaled).zip(scale).ok_or(NOT_A_DECIMAL)?;
        if *bytes.first().ok_or(NOT_A_DECIMAL)? >= 0x80 {
            return Err(NOT_POSITIVE);
        }
        // As with 20.00 in plain JSON: decimal places suggest major units.
        if self == Self::Minor && scale > 0 {
            return Err(NOT_MINOR);
        }
        let add = |sum: u128, byte: &u8| Some(sum.checked_mul(256)? + u128::from(*byte));
        let unscaled = bytes.iter().try_fold(0, add).ok_or(TOO_LARGE)?;
        let mut digits = itoa::Buffer::new();
        self.scale(digits.format(unscaled).bytes(), -i64::from(scale), currency)
    }

    /// Debezium's form for a column without a fixed scale: `{"scale": 2, "value": "B88="}`.
    pub fn read_scaled(self, object: &str, currency: Currency) -> Result<u64, &'static str> {
        let members = Members::parse(object).map_err(|_| NOT_A_DECIMAL)?;
        let (scale, value) = (members.get("scale")?, members.get("value")?);
        match (members.0.len(), scale, value) {
            (2, Some(scale), Some(value)) => {
                self.read_decimal(value, scale.get().parse().ok(), currency)
            }
            _ => Err("is an object: point commands.fields.amount at the number in it"),
        }
    }

    fn scale(
        self,
        digits: impl Iterator<Item = u8> + Clone,
        power: i64,
        currency: Currency,
    ) -> Result<u64, &'static str> {
        let places = match self {
            Self::Minor => 0,
            Self::Major => currency.exponent(),
        };
        match times_power_of_ten(digits, power + i64::from(places)) {
            Ok(0) => Err(NOT_POSITIVE),
            Ok(amount) if i64::try_from(amount).is_ok() => Ok(amount),
            Ok(_) | Err(Inexact::TooLarge) => Err(TOO_LARGE),
            Err(Inexact::TooFine) => {
                Err("has more decimal places than its currency, and is never rounded")
            }
        }
    }
}

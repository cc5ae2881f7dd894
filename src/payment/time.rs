//! A time that is written as a number since 1970. It never passes through a float.

use std::ops::Range;

use jiff::Timestamp;
use serde::Deserialize;

use super::times_power_of_ten;

/// Seconds have had ten digits since 2001. In any finer unit, such a number lies in 1970.
const PLAINLY_SECONDS: Range<u64> = 1_000_000_000..10_000_000_000;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
}

/// As in `1798892407`, `1798892407.123456789` or `1.798892407E9`.
pub struct UnixTime<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl<'a> UnixTime<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        (!whole.is_empty() && is_digits(whole) && is_digits(fraction)).then_some(Self {
            is_negative: text.starts_with('-'),
            whole,
            fraction,
            exponent: exponent.parse().ok()?,
        })
    }

    /// Whether it has the size of seconds, and is written to the second at least. A spreadsheet's
    /// `1.79889E+09` is not.
    pub fn is_plainly_seconds(&self) -> bool {
        let is_rounded = self.whole.len() + self.fraction.len() < 10;
        let fits = |seconds| PLAINLY_SECONDS.contains(&seconds);
        !self.is_negative && !is_rounded && self.whole_part(0).is_some_and(fits)
    }

    /// To the millisecond, and no earlier than 1970. `None` if it is past the year 9999.
    pub fn in_unit(&self, unit: TimeUnit) -> Option<Timestamp> {
        let time_ms = match unit {
            _ if self.is_negative => 0,
            TimeUnit::Seconds => self.whole_part(3)?,
            TimeUnit::Milliseconds => self.whole_part(0)?,
            TimeUnit::Microseconds => self.whole_part(-3)?,
        };
        Timestamp::from_millisecond(time_ms.try_into().ok()?).ok()
    }

    /// Of the number times ten to this power.
    fn whole_part(&self, power: i64) -> Option<u64> {
        let places = (self.whole.len() as i64 + i64::from(self.exponent) + power).max(0);
        let digits = self.whole.bytes().chain(self.fraction.bytes());
        let digits = digits.take(places as usize);
        times_power_of_ten(digits.clone(), places - digits.count() as i64).ok()
    }
}

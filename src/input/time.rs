//! Dates and times, as people and spreadsheets spell them.

use itertools::iproduct;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use crate::payment::{TimeUnit, UnixTime};

const DATES: [&str; 14] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y",
    "%m-%d-%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y",
];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTime {
    #[error("is not a date with a four-digit year: write it as in 2027-01-31T12:00:00Z")]
    Unreadable,
    #[error("could be {0} or {1}: write the one that is meant")]
    Ambiguous(Date, Date),
    #[error("has no time zone: write it as in 2027-01-31T12:00:00+01:00")]
    NoZone,
}

/// Which comes first in a date such as 01/02/2027.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    #[value(alias = "dmy")]
    DayFirst,
    #[value(alias = "mdy")]
    MonthFirst,
}

impl DateOrder {
    /// The order of a date that can be read in only one, such as 31/01/2027.
    pub fn shown_by(text: &str) -> Option<Self> {
        let fits = |order| Written::read(text, Some(order)).is_ok();
        match (fits(Self::DayFirst), fits(Self::MonthFirst)) {
            (true, false) => Some(Self::DayFirst),
            (false, true) => Some(Self::MonthFirst),
            _ => None,
        }
    }

    fn allows(self, format: &str) -> bool {
        match self {
            Self::DayFirst => !format.starts_with("%m"),
            Self::MonthFirst => !["%d/%m/%Y", "%d-%m-%Y"].contains(&format),
        }
    }
}

/// An offset from UTC, as in `+01:00`, `-0500` or `UTC`.
pub fn offset(text: &str) -> Option<Offset> {
    parse_clock(&format!("00:00{}", text.to_uppercase()))?.1
}

/// A time with no zone is at the `assumed` offset, or refused if there is none.
pub fn parse(text: &str, assumed: Option<Offset>) -> Result<Timestamp, BadTime> {
    match Written::read(text, None)? {
        Written::Exact(time) => Ok(time),
        Written::Local(civil) => at_offset(civil, assumed.ok_or(BadTime::NoZone)?),
    }
}

/// Milliseconds since 1970, or zero for an earlier time. A time with no zone is in UTC.
pub fn parse_ms(text: &str) -> Result<u64, BadTime> {
    let time = parse(text, Some(Offset::UTC))?;
    Ok(time.as_millisecond().try_into().unwrap_or(0))
}

#[derive(Clone, Copy)]
pub enum Written {
    Exact(Timestamp),
    /// It names no zone.
    Local(DateTime),
}

impl Written {
    pub fn read(text: &str, order: Option<DateOrder>) -> Result<Self, BadTime> {
        let text = text.trim();
        // Most exports write it so, and trying each other spelling in turn is slow.
        if let [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', rest @ ..] = text.as_bytes()
            && rest.iter().all(|byte| matches!(byte, b'0'..=b'9' | b':'))
            && let Ok(civil) = text.parse::<DateTime>()
        {
            return Ok(Self::Local(civil));
        }
        let exact = (text.parse().ok())
            .or_else(|| unix_time(text))
            .or_else(|| DateTimeParser::new().parse_timestamp(text).ok());
        if let Some(time) = exact {
            return Ok(Self::Exact(time));
        }
        let (date, (time, offset)) = match text.split_once(':') {
            Some((to_hour, _)) => {
                let date = to_hour.trim_end_matches(|letter: char| letter.is_ascii_digit());
                let clock = parse_clock(&text[date.len()..]).ok_or(BadTime::Unreadable)?;
                (date.trim_end_matches([' ', ',', 'T']), clock)
            }
            None => (text, (Time::midnight(), None)),
        };
        let civil = parse_date(date, order)?.to_datetime(time);
        offset.map_or(Ok(Self::Local(civil)), |offset| {
            at_offset(civil, offset).map(Self::Exact)
        })
    }
}

fn at_offset(civil: DateTime, offset: Offset) -> Result<Timestamp, BadTime> {
    offset.to_timestamp(civil).map_err(|_| BadTime::Unreadable)
}

/// For a text that can be parsed.
pub fn is_only_a_date(text: &str) -> bool {
    !text.contains(':') && unix_time(text.trim()).is_none()
}

/// Since 2001, seconds have had ten digits and milliseconds thirteen.
fn unix_time(text: &str) -> Option<Timestamp> {
    let time = UnixTime::parse(text)?;
    let is_ms = text.split('.').next()?.len() == 13
        && text.starts_with(|first| ('1'..='9').contains(&first));
    match time.is_plainly_seconds() {
        true => time.in_unit(TimeUnit::Seconds),
        false => time.in_unit(TimeUnit::Milliseconds).filter(|_| is_ms),
    }
}

fn parse_date(text: &str, order: Option<DateOrder>) -> Result<Date, BadTime> {
    let text = text.replace(',', " ");
    let mut readings = DATES
        .iter()
        .filter(|format| order.is_none_or(|order| order.allows(format)))
        .filter_map(|format| Date::strptime(format, &text).ok())
        .filter(|date| (1970..3000).contains(&date.year()));
    let date = readings.next().ok_or(BadTime::Unreadable)?;
    match readings.find(|other| *other != date) {
        Some(other) => Err(BadTime::Ambiguous(date, other)),
        None => Ok(date),
    }
}

fn parse_clock(text: &str) -> Option<(Time, Option<Offset>)> {
    let text: String = text.split_whitespace().collect();
    let in_utc = ["Z", "UTC", "GMT"]
        .iter()
        .find_map(|zone| text.strip_suffix(zone));
    let text = in_utc.map_or(text.clone(), |clock| format!("{clock}+00:00"));
    let mut formats =
        iproduct!(CLOCKS, ["", "%:z", "%z"]).map(|(clock, zone)| [clock, zone].concat());
    let parts = formats.find_map(|format| BrokenDownTime::parse(format, &text).ok())?;
    Some((parts.to_time().ok()?, parts.offset()))
}

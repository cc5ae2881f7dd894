//! Time zones, as exports name them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::{is_same_name, time};

/// Each with its offset in minutes. A standard time also has a region, as some exports keep its name
/// through the summer. `CST` and `BST` have other meanings too, which a ledger's known payments would show.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i32, &str); 34] = [
    ("HST", -600, ""), ("AKST", -540, "America/Anchorage"), ("AKDT", -480, ""),
    ("PST", -480, "America/Los_Angeles"), ("PDT", -420, ""), ("MST", -420, "America/Denver"),
    ("MDT", -360, ""), ("CST", -360, "America/Chicago"), ("CDT", -300, ""),
    ("EST", -300, "America/New_York"), ("EDT", -240, ""), ("AST", -240, "America/Halifax"),
    ("ADT", -180, ""), ("BRT", -180, ""), ("WET", 0, "Europe/Lisbon"), ("WEST", 60, ""),
    ("BST", 60, ""), ("CET", 60, "Europe/Paris"), ("CEST", 120, ""), ("EET", 120, "Europe/Athens"),
    ("EEST", 180, ""), ("MSK", 180, ""), ("IST", 330, ""), ("SGT", 480, ""), ("HKT", 480, ""),
    ("AWST", 480, ""), ("JST", 540, ""), ("KST", 540, ""), ("ACST", 570, "Australia/Adelaide"),
    ("ACDT", 630, ""), ("AEST", 600, "Australia/Sydney"), ("AEDT", 660, ""),
    ("NZST", 720, "Pacific/Auckland"), ("NZDT", 780, ""),
];

/// Square uses the names of Ruby on Rails. The rest of those are cities.
const RAILS_NAMES: [(&str, &str); 9] = [
    ("Eastern Time (US & Canada)", "America/New_York"),
    ("Central Time (US & Canada)", "America/Chicago"),
    ("Mountain Time (US & Canada)", "America/Denver"),
    ("Pacific Time (US & Canada)", "America/Los_Angeles"),
    ("Atlantic Time (Canada)", "America/Halifax"),
    ("Indiana (East)", "America/Indiana/Indianapolis"),
    ("Edinburgh", "Europe/London"),
    ("Osaka", "Asia/Tokyo"),
    ("Sapporo", "Asia/Tokyo"),
];

/// One zone, or two where the name leaves a doubt.
#[derive(Clone, Debug)]
pub struct Zone(Vec<TimeZone>);

impl std::str::FromStr for Zone {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let upper = text.to_uppercase();
        let signed = (upper.strip_prefix("UTC")).or(upper.strip_prefix("GMT"));
        let offset = (time::offset(text)).or_else(|| time::offset(signed?));
        if let Some(offset) = offset.or_else(|| whole_hours(signed.unwrap_or(text))) {
            return Ok(Self(vec![TimeZone::fixed(offset)]));
        }
        if let Some((_, minutes, region)) = ABBREVIATIONS.iter().find(|it| it.0 == upper) {
            let fixed = Offset::from_seconds(minutes * 60).map(TimeZone::fixed);
            let zones = fixed.into_iter().chain(TimeZone::get(region));
            return Ok(Self(zones.collect()));
        }
        let rails = RAILS_NAMES.iter().find(|it| is_same_name(it.0, text));
        let named = TimeZone::get(rails.map_or(text, |(_, zone)| zone)).ok();
        let city = || {
            let is_it = |city: &str| is_same_name(city, text);
            let mut names = jiff::tz::db().available();
            let name = names.find(|name| name.as_str().rsplit('/').next().is_some_and(is_it))?;
            TimeZone::get(name.as_str()).ok()
        };
        (named.or_else(city).map(|zone| Self(vec![zone])))
            .ok_or("is not a time zone such as -05:00, CET or America/Los_Angeles")
    }
}

fn whole_hours(text: &str) -> Option<Offset> {
    Offset::from_hours(text.parse().ok().filter(|_| text.starts_with(['+', '-']))?).ok()
}

impl Zone {
    pub fn utc() -> Self {
        Self(vec![TimeZone::UTC])
    }

    /// The earliest and the latest moment that a clock here may have shown this. An hour repeats each autumn.
    pub fn moments(&self, civil: DateTime) -> Option<(Timestamp, Timestamp)> {
        let readings = self.0.iter().flat_map(|zone| {
            let time = zone.to_ambiguous_timestamp(civil);
            [time.earlier().ok(), time.later().ok()]
        });
        readings.clone().min()?.zip(readings.max()?)
    }

    /// There, a date is written with its month first.
    pub fn is_in_north_america(&self) -> bool {
        self.0[0].to_offset(Timestamp::UNIX_EPOCH).seconds() <= -4 * 3600
    }
}

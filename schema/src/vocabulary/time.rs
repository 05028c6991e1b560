//! A moment or a day, as a person types it.

use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};

/// `2027-01-31`, or a time such as `2027-01-31T08:00+01:00`. Without an offset it is in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TypedTime {
    start: Timestamp,
    is_day: bool,
}

/// Why some text is not the time that was asked for.
#[derive(Debug, thiserror::Error)]
pub enum InvalidTime {
    /// It is no date or time.
    #[error("give a date such as 2027-01-31, or a time such as 2027-01-31T08:00Z")]
    NotATime,
    /// It is no date, time or span.
    #[error("give a date such as 2027-01-31, or a span such as 30d or 12h")]
    NotAnExpiry,
    /// `m` could mean either unit.
    #[error("write {0}mo for months, or {0}min for minutes")]
    MonthsOrMinutes(u32),
    /// An expiry must be in the future.
    #[error("that time has passed")]
    Past,
}

impl TypedTime {
    /// The moment, or the day's first.
    pub fn start(self) -> Timestamp {
        self.start
    }

    /// The moment, or the first after the day.
    pub fn end(self) -> Timestamp {
        let length = SignedDuration::from_hours(if self.is_day { 24 } else { 0 });
        self.start.checked_add(length).unwrap_or(Timestamp::MAX)
    }

    /// The end of a day, a time, or a span from now such as `30d`, which must be still to come.
    pub fn expiry(typed: &str, now: Timestamp) -> Result<Timestamp, InvalidTime> {
        if let Some(count) = typed.trim().strip_suffix('m').and_then(|it| it.parse().ok()) {
            return Err(InvalidTime::MonthsOrMinutes(count));
        }
        let after = |span: Span| {
            Some(jiff::ZonedDateTime::new(now, TimeZone::UTC).checked_add(span).ok()?.into())
        };
        let at = typed.trim().parse().ok().and_then(after);
        match at.or(typed.parse().ok().map(Self::end)) {
            Some(at) if at > now => Ok(at),
            Some(_) => Err(InvalidTime::Past),
            None => Err(InvalidTime::NotAnExpiry),
        }
    }
}

impl FromStr for TypedTime {
    type Err = InvalidTime;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let typed = typed.trim();
        let in_utc = |civil: DateTime| TimeZone::UTC.to_timestamp(civil).ok();
        let start = typed.parse().ok().or_else(|| in_utc(typed.parse().ok()?));
        let is_day = typed.parse::<Date>().is_ok() && !typed.contains(['T', 't', ' ']);
        let start = start.ok_or(InvalidTime::NotATime)?;
        Ok(Self { start, is_day })
    }
}

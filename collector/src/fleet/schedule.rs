//! A cron line in a time zone.

use congruence_schema::Heartbeat;
use croner::Cron;
use croner::parser::CronParser;
use jiff::tz::TimeZone;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

/// When a collector collects.
#[derive(Debug, Clone, derive_more::Display)]
#[display("{line} ({})", zone.iana_name().unwrap_or("local time"))]
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
    line: String,
}

impl Schedule {
    /// Five fields, six with seconds first, or a name such as `@daily`; in an IANA time zone, or else
    /// in the host's. The error is a message.
    pub fn new(line: &str, zone: Option<&str>) -> Result<Self, String> {
        let line = Vec::from_iter(line.split_whitespace()).join(" ");
        let parser = CronParser::builder().dom_and_dow(needs_both_days(&line)).build();
        let cron = parser.parse(&line).map_err(|error| {
            format!(
                "the schedule {line:?} cannot be read: {error}\nhelp: give minute, hour, day, month \
                 and weekday in quotes; \"0 2 * * *\" is every night at 02:00"
            )
        })?;
        let zone = zone.map_or(Ok(TimeZone::system()), |name| {
            TimeZone::get(name.trim()).map_err(|_| {
                format!(
                    "this host knows no time zone {name:?}\nhelp: give a name such as Europe/Berlin; \
                     a container may lack the tzdata package"
                )
            })
        })?;
        let schedule = Self { cron, zone, line };
        match schedule.after(Timestamp::now()) {
            Some(_) => Ok(schedule),
            None => Err(format!("the schedule {:?} never comes", schedule.line)),
        }
    }

    /// The first slot that is later than a moment.
    pub fn after(&self, moment: Timestamp) -> Option<Timestamp> {
        let found = self.cron.find_next_occurrence(&self.local(moment)?, false);
        found.ok().map(|slot| slot.timestamp())
    }

    /// What a collector on this schedule says of itself, given the time until which it has served its
    /// slots. Only a daemon has a period between heartbeats.
    pub fn heartbeat(&self, collector: &str, served: Timestamp, every: Option<u32>) -> Heartbeat {
        let last = |moment| self.cron.find_previous_occurrence(&self.local(moment)?, true).ok();
        let now = Timestamp::now();
        let past = [now - Heartbeat::GRACE, now].into_iter().filter_map(last);
        Heartbeat {
            collector: collector.to_owned(),
            every_seconds: every,
            schedule: Some(self.to_string()),
            next_run_at: self.after(served),
            past_slots: past.map(|slot| slot.timestamp()).collect(),
        }
    }

    fn local(&self, moment: Timestamp) -> Option<jiff::ZonedDateTime> {
        let whole = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Floor);
        Some(jiff::ZonedDateTime::new(moment.round(whole).ok()?, self.zone.clone()))
    }
}

/// Vixie cron takes a day that matches either of its two day fields, unless one of them begins with
/// `*`. Then it must match both. croner asks for a bare `*`, and so differs on a step such as `*/2`.
fn needs_both_days(line: &str) -> bool {
    let fields = Vec::from_iter(line.split(' '));
    match fields[..] {
        [_, _, day, _, weekday] | [_, _, _, day, _, weekday, ..] => {
            day.starts_with('*') || weekday.starts_with('*')
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(line: &str, start: &str) -> Vec<String> {
        let schedule = Schedule::new(line, Some("Europe/Berlin")).unwrap();
        let all = std::iter::successors(start.parse().ok(), |&at| schedule.after(at));
        all.skip(1).take(3).map(|at: Timestamp| at.to_string()).collect()
    }

    /// 1 January 2030 is a Tuesday.
    #[test]
    fn a_day_field_that_begins_with_a_star_narrows_the_other_as_in_vixie_cron() {
        for (line, days) in [
            ("0 12 */2 * 1", ["01-07", "01-21", "02-11"]),
            ("0 0 12 */2 * MON", ["01-07", "01-21", "02-11"]),
            ("0 12 1-9 * */6", ["01-05", "01-06", "02-02"]),
            ("0 12 1-31/2 * 5", ["01-03", "01-04", "01-05"]),
            ("0 12 */2 * *", ["01-03", "01-05", "01-07"]),
            ("0 12 * * 1", ["01-07", "01-14", "01-21"]),
        ] {
            let expected = days.map(|day| format!("2030-{day}T11:00:00Z"));
            assert_eq!(slots(line, "2030-01-02T00:00:00Z"), expected, "{line}");
        }
    }

    /// Berlin has no 02:30 on 28 March 2027, and two on 31 October.
    #[test]
    fn a_nightly_slot_comes_once_on_the_nights_that_the_clocks_change() {
        assert_eq!(
            slots("30 2 * * *", "2027-03-26T12:00:00.5Z"),
            ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]
        );
        assert_eq!(
            slots("30 2 * * *", "2027-10-29T12:00:00Z"),
            ["2027-10-30T00:30:00Z", "2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]
        );
        assert_eq!(slots("30 2 * * *", "2027-10-31T01:10:00Z")[0], "2027-11-01T01:30:00Z");
    }
}

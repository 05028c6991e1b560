//! How a fleet's runs have gone, day by day.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use polars::prelude::*;
use sqlx::Row;

use crate::log::rollup::pack::decode;
use crate::store::Problem;
use crate::{Error, Ledger, RunCounts};

/// The runs that began on one day.
#[derive(Debug, Clone, PartialEq)]
pub struct Day {
    /// Its midnight, in UTC.
    pub start: Timestamp,
    /// How many collectors had a run with a cell.
    pub hosts: u64,
    /// How many of those had a failing cell that is no finding about the platform.
    pub failing_hosts: u64,
    /// The cells of all the runs.
    pub counts: RunCounts,
}

impl Ledger {
    /// Each of the last so many days that had a run with a cell, newest first.
    pub async fn trend(&self, days: u32) -> Result<Vec<Day>, Error> {
        const DAY: i64 = SignedDuration::from_hours(24).as_micros() as i64;
        let first = Timestamp::now().as_microsecond() / DAY + 1 - i64::from(days);
        let query = sqlx::query(
            "SELECT started_at / ?1, collector, counts FROM runs JOIN run_counts USING (seq)
             WHERE started_at >= ?1 * ?2 AND cells > 0",
        );
        let read = |_: &_, row: &sqlx::sqlite::SqliteRow| {
            Ok((row.try_get(0)?, row.try_get(1)?, decode(row.try_get(2)?)?))
        };
        let runs: Vec<(i64, String, RunCounts)> =
            self.select(query.bind(DAY).bind(first), read).await?;
        let hosts =
            hosts_by_day(&runs).map_err(|it| self.error(Problem::Database(it.to_string())))?;
        let mut counts = BTreeMap::<i64, RunCounts>::new();
        for (day, _, run) in runs {
            let all = counts.entry(day).or_default();
            all.alarming += run.alarming;
            run.outcomes
                .into_iter()
                .for_each(|(it, count)| *all.outcomes.entry(it).or_default() += count);
        }
        let day = |(day, counts): (i64, RunCounts)| {
            let start = Timestamp::from_microsecond(day * DAY).ok()?;
            let [hosts, failing_hosts] =
                hosts.each_ref().map(|it| it.get(&day).copied().unwrap_or(0));
            Some(Day { start, hosts, failing_hosts, counts })
        };
        Ok(counts.into_iter().rev().filter_map(day).collect())
    }
}

/// How many hosts ran on each day, and how many failed.
fn hosts_by_day(runs: &[(i64, String, RunCounts)]) -> PolarsResult<[BTreeMap<i64, u64>; 2]> {
    let frame = DataFrame::new_infer_height(vec![
        Column::new("day".into(), Vec::from_iter(runs.iter().map(|it| it.0))),
        Column::new("host".into(), Vec::from_iter(runs.iter().map(|it| &*it.1))),
    ])?;
    let fails =
        BooleanChunked::from_iter_values("".into(), runs.iter().map(|it| it.2.alarming > 0));
    let hosts = |frame: &DataFrame| {
        if frame.height() == 0 {
            return Ok(BTreeMap::new());
        }
        let once_each = DataFrame::new_infer_height(frame.group_by(["day", "host"])?.keys())?;
        let counted = once_each.group_by(["day"])?.select(["host"]).count()?;
        let (days, counts) = (counted.column("day")?.i64()?, counted.column("host_count")?.idx()?);
        PolarsResult::Ok(
            days.iter().flatten().zip(counts.iter().flatten().map(u64::from)).collect(),
        )
    };
    Ok([hosts(&frame)?, hosts(&frame.filter(&fails)?)?])
}

//! What the wall says of last night, and when a cell is stale.

use congruence_schema::Verdict;
use jiff::{SignedDuration, Timestamp};

use crate::fleet::{BACKWARD, FORWARD, ROTATED, SHORT, collector};
use crate::harness::{Scratch, Server, json_of};
use crate::import::assert_has;
use crate::pages::part;
use crate::planted::{Planted, sums};

fn news(server: &Server) -> String {
    part(&server.page("/wall"), r#"<section id="news""#, "</section>")
}

#[test]
fn the_wall_holds_tonight_against_last_night() {
    let [good, amber, other, bad] = sums([FORWARD, BACKWARD, ROTATED, SHORT]);
    let absent = good.clone().with_copies([()], |cell, ()| {
        (cell.device, cell.shape, cell.suite) = (None, None, None);
        cell.verdict = Verdict::skipped("The driver is gone.");
    });
    let elsewhere = bad.clone().named("new host");
    let mut half = good.clone();
    half.cells.truncate(2);
    let (killed, mut stillborn) = (half.clone().cut_short(), good.clone().cut_short());
    stillborn.cells.clear();
    let unrelated = good.clone().with_copies([()], |cell, ()| cell.kernel = "other".to_owned());
    let mut some_bad = bad.clone();
    some_bad.cells.truncate(2);
    let nights: [(&[(&Planted, i64)], &str); 23] = [
        (&[(&good, 1)], "No earlier run to compareFirst results"),
        (&[(&bad, 1)], "No earlier run to compare5 failing"),
        (&[(&good, 25), (&good, 1)], "Since last nightNothing broke"),
        (&[(&good, 25), (&bad, 1)], "Since last night▼ 5 brokereduce_sum5 failing"),
        // A rerun during the day does not make old news of the night's break.
        (&[(&good, 33), (&bad, 9), (&bad, 1)], "Since last night▼ 5 brokereduce_sum5 failing"),
        (&[(&good, 49), (&bad, 25), (&bad, 1)], "Since last nightNothing broke5 failing"),
        (
            &[(&bad, 33), (&good, 9), (&bad, 2), (&bad, 1)],
            "Since last night▼ 5 brokereduce_sum5 failing",
        ),
        (&[(&bad, 25), (&good, 1)], "Since last nightNothing broke5 recovered"),
        (&[(&good, 2), (&bad, 1)], "Since the first run▼ 5 brokereduce_sum5 failing"),
        (&[(&amber, 25), (&other, 1)], "drifted"),
        (&[(&good, 25), (&absent, 1)], "▼ 1 broke"),
        (&[(&good, 2), (&absent, 1)], "▼ 1 broke"),
        (&[(&good, 25), (&good, 1), (&elsewhere, 1)], "▼ 5 broke"),
        (&[(&good, 25), (&good, 3), (&elsewhere, 2), (&elsewhere, 1)], "▼ 5 broke"),
        // What failed in the first run has not broken, though only part of it ran again.
        (&[(&bad, 2), (&some_bad, 1)], "Since the first runNothing broke5 failing"),
        (&[(&good, 3), (&elsewhere, 2), (&good, 1)], "Since the first runNothing broke5 failing"),
        (&[(&good, 45), (&bad, 21), (&unrelated, 0)], "▼ 5 broke"),
        (&[(&good, 49), (&good, 25), (&killed, 1)], "Since last nightRun cut short"),
        (&[(&good, 49), (&good, 25), (&stillborn, 1)], "Since last nightRun cut short"),
        (&[(&good, 25), (&killed, 2), (&unrelated, 1)], "Run cut short"),
        (&[(&good, 25), (&killed, 2), (&good, 1)], "Nothing broke"),
        (&[(&good, 30), (&half, 1)], "3 not rerun"),
        (&[(&good, 54), (&bad, 30)], "Out of date5 failing"),
    ];
    for (nth, (runs, due)) in nights.into_iter().enumerate() {
        let scratch = Scratch::new();
        runs.iter().for_each(|(run, hours)| drop(run.hours_ago(*hours).into_ledger(&scratch)));
        let server = scratch.serve();
        let said = news(&server);
        if due == "▼ 1 broke" {
            let filtered = server.page("/wall?suite=normal");
            assert_has(&filtered, &["Out of date", "tile identical stale"]);
        }
        assert!(said.contains(due), "{nth}: {said}");
        assert_eq!(
            said.contains("failing"),
            due.contains("failing") || due == "▼ 5 broke",
            "{nth}"
        );
    }
}

#[test]
fn a_waiver_quietens_a_break_and_leaves_it_red() {
    let (scratch, [good, bad]) = (Scratch::new(), sums([FORWARD, SHORT]));
    good.hours_ago(25).into_ledger(&scratch);
    bad.hours_ago(1).into_ledger(&scratch);
    let (server, waive) = (scratch.serve(), "waive --owner ops --reason known --expires 30d");
    scratch.json(&format!("{waive} --suite normal"));
    assert!(news(&server).ends_with("3 brokereduce_sum3 failing2 waived"));
    assert!(!server.page("/wall").contains("tile failed waived"));
    scratch.json(&format!("{waive} --kernel sum"));
    assert!(news(&server).ends_with("Nothing broke5 waived"));
    assert!(server.page("/wall").contains("tile failed waived"));
}

#[test]
fn staleness_follows_the_collectors_own_schedule() {
    let [good] = sums([FORWARD]);
    let tomorrow = (Timestamp::now() + SignedDuration::from_hours(24)).strftime("%w");
    let weekly = format!("0 12 * * {tomorrow}");
    for (schedule, hours, is_stale) in [
        (None, 5, false),
        (Some("0 * * * *"), 5, true),
        (Some("0 * * * *"), 1, false),
        (None, 72, true),
        (Some(&*weekly), 72, false),
        (Some(&*weekly), 24 * 8, true),
    ] {
        let lab = collector("lab", FORWARD);
        good.hours_ago(hours).into_ledger(&lab);
        let mut rerun = lab.command("collect --suite ragged --json");
        json_of(rerun.args(schedule.iter().flat_map(|it| ["--schedule", it, "--timezone", "UTC"])));
        let server = lab.serve();
        assert_eq!(
            server.page("/wall").contains("<i>stale</i>"),
            is_stale,
            "{schedule:?}, {hours} h"
        );
        assert!(server.page("/collectors").contains(schedule.unwrap_or("none announced")));
    }
}

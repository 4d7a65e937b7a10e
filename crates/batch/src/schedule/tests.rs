//! Which schedules are accepted, as a Kubernetes 1.34 cluster answered, and when they run.

use super::*;

/// The first runs after `start`, as the zone's clocks show them. Looking back must find the same ones.
fn runs<const N: usize>(schedule: &str, zone: &str, start: &str) -> [String; N] {
    let (schedule, zone) = (schedule.parse::<Schedule>().unwrap(), Zone::named(zone).unwrap());
    let start: Timestamp = start.parse().unwrap();
    let mut last = start;
    std::array::from_fn(|_| {
        let next = schedule.next(last, &zone).unwrap();
        let just_before = next - jiff::SignedDuration::from_secs(1);
        assert_eq!(schedule.last_due(start, just_before, &zone).unwrap_or(start), last);
        assert_eq!(schedule.last_due(start, next, &zone), Some(next));
        last = next;
        zone.spell(next)[5..].to_owned()
    })
}

#[test]
fn it_accepts_what_kubernetes_accepts() {
    let accepted = "@annually|@every 90s|@every 1h30m|@every 0s|@every -1m|@every 1.5h|? ? ? ? ?|0 0 * * 0-6|\
        5/15 * * * *|*/100 * * * *|0 0 30 2 *|0 0 * JAN-mar sun| * *  * * * |1,,2 * * * *|, * * * *|+5 * * * *|\
        *-5 * * * *|05 * * * *";
    let refused = "@Daily|@reboot|@every 1d|0 0 * * 7|0 0 L * *|0 0 1W * *|0 0 * * 1#2|*/0 * * * *|5-1 * * * *|\
        0 0 * january *|0 0 * * FRI-SUN|* * * * * *|* * * *|TZ=UTC * * * * *|60 * * * *|0 0 0 * *|/5 * * * *|\
        1-2-3 * * * *| @daily";
    accepted.split('|').for_each(|text| assert!(text.parse::<Schedule>().is_ok(), "{text}"));
    refused.split('|').for_each(|text| assert!(text.parse::<Schedule>().is_err(), "{text}"));
}

#[test]
fn a_skipped_time_runs_late_and_a_repeated_one_runs_once() {
    let spring = runs("30 2 * * *", "Europe/Paris", "2025-03-29T12:00:00Z");
    assert_eq!(spring, ["03-30T03:00:00+02:00", "03-31T02:30:00+02:00"]);
    let autumn = runs("30 2,14 * * *", "Europe/Paris", "2025-10-25T20:00:00Z");
    assert_eq!(autumn, ["10-26T02:30:00+02:00", "10-26T14:30:00+01:00"]);
}

#[test]
fn an_hourly_schedule_keeps_its_pace_when_the_clocks_change() {
    let autumn = runs("30 * * * *", "Europe/Paris", "2025-10-26T00:00:00Z");
    assert_eq!(autumn, ["10-26T02:30:00+02:00", "10-26T02:30:00+01:00", "10-26T03:30:00+01:00"]);
}

#[test]
fn a_day_may_match_either_list_and_an_interval_counts_from_the_last_run() {
    assert_eq!(runs("0 0 2 * fri", "UTC", "2025-01-01T00:00:00Z"), ["01-02T00:00:00Z", "01-03T00:00:00Z"]);
    assert_eq!(runs("@every 1m30s", "UTC", "2025-01-01T00:00:10Z"), ["01-01T00:01:40Z", "01-01T00:03:10Z"]);
    assert_eq!("0 0 30 2 *".parse::<Schedule>().unwrap().next(Timestamp::UNIX_EPOCH, &Zone::UTC), None);
}

//! Against reckonings that share no code with the evaluator: whole numbers for decimals, and for dates chrono's
//! calendar with each zone's rule written out.

use chrono::{Datelike, Days, Months, NaiveDate, NaiveDateTime, TimeDelta, Weekday};
use fastrand::Rng;
use serde_json::{Value, json};

use super::evaluate;

const SEED: u64 = 1;

/// The clocks change on the `nth` Sunday of a month (0 for the last), at so many minutes of standard time.
type ClockChange = (u32, u8, i64);

struct ZoneRules {
    name: &'static str,
    /// In minutes.
    standard: i64,
    saving: i64,
    forward: ClockChange,
    back: ClockChange,
}

const ZONES: [ZoneRules; 5] = [
    ZoneRules { name: "Europe/London", standard: 0, saving: 60, forward: (3, 0, 60), back: (10, 0, 60) },
    ZoneRules { name: "America/New_York", standard: -300, saving: 60, forward: (3, 2, 120), back: (11, 1, 60) },
    // Its clocks skip midnight.
    ZoneRules { name: "America/Havana", standard: -300, saving: 60, forward: (3, 2, 0), back: (11, 1, 0) },
    ZoneRules { name: "Australia/Sydney", standard: 600, saving: 60, forward: (10, 1, 120), back: (4, 1, 120) },
    ZoneRules { name: "Australia/Lord_Howe", standard: 630, saving: 30, forward: (10, 1, 120), back: (4, 1, 90) },
];

impl ZoneRules {
    /// In UTC.
    fn change(&self, year: i32, (month, nth, minutes): ClockChange) -> NaiveDateTime {
        let sunday = |nth| NaiveDate::from_weekday_of_month_opt(year, month, Weekday::Sun, nth);
        let day = if nth == 0 { sunday(5).or(sunday(4)) } else { sunday(nth) };
        NaiveDateTime::from(day.unwrap()) + TimeDelta::minutes(minutes - self.standard)
    }

    fn local(&self, utc: NaiveDateTime) -> NaiveDateTime {
        let [forward, back] = [self.forward, self.back].map(|change| self.change(utc.year(), change));
        let is_summer = if forward < back { (forward..back).contains(&utc) } else { !(back..forward).contains(&utc) };
        utc + TimeDelta::minutes(self.standard + if is_summer { self.saving } else { 0 })
    }

    fn utc(&self, local: NaiveDateTime) -> NaiveDateTime {
        let in_winter = local - TimeDelta::minutes(self.standard);
        let in_summer = in_winter - TimeDelta::minutes(self.saving);
        if self.local(in_summer) == local { in_summer } else { in_winter }
    }
}

#[test]
fn dates_are_right_over_both_clock_changes() {
    let mut rng = Rng::with_seed(SEED);
    let holidays = [25, 28].map(|day| NaiveDate::from_ymd_opt(2026, 12, day).unwrap());
    for _ in 0..600 {
        let zone = &ZONES[rng.usize(..ZONES.len())];
        let change = zone.change(rng.i32(2018..2026), if rng.bool() { zone.forward } else { zone.back });
        let count = rng.u32(1..40);
        // So that the start or the result is near the change.
        let days = TimeDelta::days([0, count.into(), -i64::from(count)][rng.usize(..3)]);
        let start = change + days + TimeDelta::minutes(rng.i64(-12..12) * 15);
        let local = zone.local(start);
        let works = |day: &NaiveDate| day.weekday().number_from_monday() <= 5 && !holidays.contains(day);
        let working_day = local.date().iter_days().skip(1).filter(works).nth(count as usize - 1).unwrap();
        let midnight = |day: NaiveDate| zone.utc(day.into());
        let payload = json!({ "at": format!("{}Z", start.format("%FT%T")), "local": local.to_string(), "n": count });
        for (expression, expected) in [
            ("d(local)", zone.utc(local)),
            ("d(at).add(n, 'hour')", start + TimeDelta::hours(count.into())),
            ("d(at).add(n, 'day')", zone.utc(local + Days::new(count.into()))),
            ("d(at).sub(n, 'day')", zone.utc(local - Days::new(count.into()))),
            ("d(at).sub(n, 'week')", zone.utc(local - Days::new(u64::from(count) * 7))),
            ("d(at).sub(n, 'month')", zone.utc(local - Months::new(count))),
            ("d(at).add(n, 'day', 'uk')", zone.utc(working_day.and_time(local.time()))),
            ("d(at).startOf('day')", midnight(local.date())),
            ("d(at).startOf('week')", midnight(local.date().week(Weekday::Mon).first_day())),
            ("d(at).startOf('month')", midnight(local.date().with_day(1).unwrap())),
            ("d(at).endOf('day')", midnight(local.date() + Days::new(1)) - TimeDelta::milliseconds(1)),
        ] {
            let both = format!("[{expression}.timestamp(), {expression}.format('%F %T')]");
            let expected =
                json!([expected.and_utc().timestamp_millis(), zone.local(expected).format("%F %T").to_string()]);
            assert_eq!(evaluate(&both, &payload, zone.name).unwrap(), expected, "{expression} {} {payload}", zone.name);
        }
        let diffs = "[d(at).add(n, 'day').diff(at, 'day'), d(at).add(n, 'day').sub(1, 'second').diff(at, 'day') + 1,
            d(at).add(n, 'day', 'uk').diff(at, 'day', 'uk'), -d(at).sub(n, 'month').diff(at, 'month')]";
        assert_eq!(evaluate(diffs, &payload, zone.name).unwrap(), json!(vec![count; 4]), "{} {payload}", zone.name);
    }
}

fn decimal(units: i128, places: u32) -> Value {
    let digits = format!("{:0>width$}", units.abs(), width = places as usize + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places as usize);
    let sign = if units < 0 { "-" } else { "" };
    serde_json::from_str(format!("{sign}{whole}.{fraction}").trim_end_matches('.')).unwrap()
}

#[test]
fn decimal_arithmetic_is_exact() {
    const PLACES: u32 = 6;
    const ONE: i128 = 10_i128.pow(PLACES);
    let half_away = |above: i128, below: i128| (above.abs() * 2 + below.abs()) / (below.abs() * 2) * above.signum();
    let mut rng = Rng::with_seed(SEED);
    for _ in 0..1000 {
        let [(a, written_a), (b, written_b)] = [(); 2].map(|()| {
            let places = rng.u32(..=PLACES);
            let limit = 10_i128.pow(rng.u32(1..=12));
            let units = rng.i128(1..limit) * if rng.bool() { 1 } else { -1 };
            (units * 10_i128.pow(PLACES - places), decimal(units, places))
        });
        let payload = json!({ "a": written_a, "b": written_b });
        let run = |expression| evaluate(expression, &payload, "UTC").unwrap();
        let plain = |value: Value| crate::model::key_text(&value);
        for (expression, units, places) in [
            ("a + b", a + b, PLACES),
            ("a - b", a - b, PLACES),
            ("a * b", a * b, PLACES * 2),
            ("a % b", a % b, PLACES),
            ("round(a / b, 4)", half_away(a * 10_000, b.abs()) * b.signum(), 4),
            ("round(a, 2)", half_away(a, ONE / 100), 2),
            ("trunc(a, 2)", a / (ONE / 100), 2),
            ("floor(a)", a.div_euclid(ONE), 0),
            ("ceil(a)", -(-a).div_euclid(ONE), 0),
            ("avg([a, b])", (a + b) * 5, PLACES + 1),
            ("number(string(a))", a, PLACES),
        ] {
            assert_eq!(plain(run(expression)), plain(decimal(units, places)), "{expression} {payload}");
        }
        assert_eq!(run("[a < b, a == b, a >= b]"), json!([a < b, a == b, a >= b]), "{payload}");
    }
}

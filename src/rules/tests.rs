use serde_json::Value;

use super::*;

static NO_CALENDARS: Calendars = Calendars::new();

fn scope() -> Scope<'static> {
    let payload = r#"{"ref":74537604221431003881865,"none":null,"path":"a/b c?é&#","dots":"..","lines":"a\r\nb"}"#;
    Scope::owning(serde_json::from_str::<Value>(payload).unwrap(), crate::model::Zone::UTC, &NO_CALENDARS)
}

#[test]
fn a_templates_value_stays_a_value() {
    let template = |text: &str| text.parse::<Template>().unwrap();
    assert_eq!(template("/x/{{ path }}?q={{dots}}").url(&scope()).unwrap(), "/x/a%2Fb%20c%3F%C3%A9%26%23?q=..");
    assert_eq!(
        template("{{ {a: {b: ref}} }} {{ '}}' }}!").text(&scope()).unwrap(),
        r#"{"a":{"b":74537604221431003881865}} }}!"#
    );
    assert_eq!(template("{{ lines }}").text(&scope()).unwrap(), "a\r\nb");
    assert!(template("{{ lines }}").line(&scope()).is_err());
    assert!(template("/x/{{ dots }}").url(&scope()).is_err());
    assert!(template("{{ none }}").text(&scope()).unwrap_err().to_string().contains("`none`: its value is null"));
    assert!("a {{ b".parse::<Template>().is_err() && "{{ 1 + }}".parse::<Template>().is_err());
}

#[test]
fn only_a_name_that_cannot_be_there_is_lacking() {
    let shape = Shape::of(["free"]).with("row", Shape::of(["id"]));
    let lacks = |text: &str| shape.lacks(&text.parse().unwrap());
    assert!(lacks("free.any.thing + row.id + len(map(free as x, x.y))").is_empty());
    assert_eq!(lacks("row.di.x"), ["`row.di` in `row.di.x` will never exist (did you mean `row.id`?)"]);
    assert_eq!(lacks("fre").len(), 1);
}

#[test]
fn a_day_on_a_calendar_is_a_working_day() {
    let zone = "Europe/London".parse().unwrap();
    let at = |time: &str| format!("2026-12-{time}:00Z").parse().unwrap();
    let calendar =
        |hours: &str| toml::from_str::<Calendar>(&format!("holidays = ['2026-12-25', '2026-12-28']\n{hours}")).unwrap();
    for (hours, start, span, end) in [
        ("hours = '09:00-17:00'", "24T15:00", "1d", "29T15:00"),
        ("hours = '09:00-17:00'", "21T15:00", "24h", "24T15:00"),
        ("hours = '09:00-17:00'", "26T12:00", "1day 30m", "30T09:30"),
        ("hours = '09:00-17:00'", "24T15:00", "0.5d", "29T11:00"),
        ("hours = '09:00-17:00'", "14T10:00", "1w", "21T10:00"),
        ("hours = '22:00-06:00'", "25T05:00", "2h", "29T23:00"),
        ("", "24T15:00", "2d", "30T15:00"),
    ] {
        let calendar = calendar(hours);
        let span = span.parse::<CalendarSpan>().unwrap();
        assert_eq!(span.after(at(start), Some(&calendar), zone), at(end), "{hours} {start} {span}");
        let latest_start = span.before(at(end), Some(&calendar), zone);
        assert_eq!(latest_start, calendar.closed_until(at(start), zone).unwrap_or(at(start)));
    }
    assert_eq!("1d 90seconds".parse::<CalendarSpan>().unwrap().length(None).as_secs(), 86_490);
}

#[test]
fn a_length_of_time_has_the_calendars_days_and_months() {
    let zone = "Europe/London".parse().unwrap();
    let office = toml::from_str::<Calendar>("hours = '09:00-17:00'").unwrap();
    for (calendar, start, span, end) in [
        (Some(&office), "2027-01-04T10:00:00Z", "1month", "2027-02-04T10:00:00Z"),
        (Some(&office), "2027-01-06T10:00:00Z", "1month", "2027-02-08T09:00:00Z"),
        (Some(&office), "2027-01-04T10:00:00Z", "1month 2d", "2027-02-08T10:00:00Z"),
        (None, "2027-01-31T10:00:00Z", "1month", "2027-02-28T10:00:00Z"),
        (None, "2028-02-29T10:00:00Z", "1y", "2029-02-28T10:00:00Z"),
        (None, "2027-01-04T10:00:00Z", "0.5y", "2027-07-04T09:00:00Z"),
        (None, "2027-03-27T23:30:00Z", "1d", "2027-03-28T22:30:00Z"),
        (None, "2027-03-27T23:30:00Z", "24h", "2027-03-28T23:30:00Z"),
    ] {
        let span: CalendarSpan = span.parse().unwrap();
        assert_eq!(span.after(start.parse().unwrap(), calendar, zone), end.parse().unwrap(), "{start} {span}");
        assert_eq!(span.to_string().parse::<CalendarSpan>().unwrap().length(None), span.length(None));
    }
}

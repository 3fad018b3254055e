use serde_json::Value;

use super::*;

const PAYLOAD: &str = r#"{"amount":10.50,"ref":74537604221431003881865,"long":1234567890123456789012345678901234567890,
    "word":"lots","code":"1500","none":null,"at":"2026-07-01 09:00","items":[{"n":1},{"n":2}],"path":"a/b c?é&#",
    "dots":"..","lines":"a\r\nb","max":79228162514264337593543950335,"payload":{"earlier":7,"word":{"x":1}}}"#;

fn scope() -> Scope {
    Scope::of(&serde_json::from_str::<Value>(PAYLOAD).unwrap(), "Asia/Tokyo".parse().unwrap())
}

fn value(text: &str) -> Result<String, ExpressionError> {
    Ok(text.parse::<Expression>()?.value(&scope())?.to_string())
}

#[test]
fn values_are_exact() {
    for (expression, expected) in [
        ("0.1 + 0.2 == 0.3", "true"),
        ("amount", "10.50"),
        ("round(amount * 0.015, 2)", "0.16"),
        ("ref", "74537604221431003881865"),
        ("{ z: long, a: [ref] }", r#"{"a":[74537604221431003881865],"z":1234567890123456789012345678901234567890}"#),
        ("number(code) == 1500 and code in ['1500']", "true"),
        ("missing == null and missing != 5 and (missing ?? 3) == 3", "true"),
        ("amount == 0 ? 0 : 21 / amount", "2"),
        ("false and 1 / 0 > 1", "false"),
        ("sum(map(filter(items, #.n != 1), #.n / 2))", "1"),
        ("some(items as item, item.n == 2)", "true"),
        ("payload.amount + payload.earlier + payload.word.x", "18.50"),
        ("d(at).tz('UTC').format('%H:%M')", r#""00:00""#),
        ("d(at).add(1, 'day').format('%Y-%m-%d')", r#""2026-07-02""#),
        ("d(at) < d('2026-07-02') and d() > d(at) and not d(word).isValid()", "true"),
        ("extract('case 123', '(\\d+)')[1] + upper(word) + `-${amount}`", r#""123LOTS-10.50""#),
    ] {
        assert_eq!(value(expression).unwrap(), expected, "{expression}");
    }
}

#[test]
fn what_cannot_be_known_is_an_error() {
    let deep = format!("{}1{}", "(".repeat(3000), ")".repeat(3000));
    for (expression, expected) in [
        ("word > 1000", "two numbers or two dates"),
        ("missing > 1000", "missing"),
        ("code == 1500", "cannot compare string with number"),
        ("code != 1500", "cannot compare string with number"),
        ("code in [1500, 1600]", "cannot compare string with number"),
        ("some(items, #.n == '2')", "cannot compare number with string"),
        ("items == items", "cannot compare array"),
        ("long == long", "over 28 digits"),
        ("long + 1", "two numbers"),
        ("{ a: 1 / 0 }", "division by zero"),
        ("5 % (amount - amount)", "division by zero"),
        ("d(word) < d(at)", "not a date"),
        ("'a' + string(missing)", "missing"),
        ("`a${missing}`", "missing"),
        ("sum([max, max])", "sum([max, max])"),
        ("amount = 5", "compare with =="),
        ("amount >", "not an expression"),
        ("", "not an expression"),
        ("map([0..999999999], #)", "cannot be looped over"),
        (&deep, "not an expression"),
        (&["1"; 4000].join("+"), "nested too deeply"),
    ] {
        let error = value(expression).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!("amount".parse::<Expression>().unwrap().holds(&scope()).is_err());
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
    assert!(template("{{ none }}").text(&scope()).unwrap_err().to_string().contains("`none`: its value is missing"));
    assert!("a {{ b".parse::<Template>().is_err() && "{{ 1 + }}".parse::<Template>().is_err());
}

#[test]
fn only_a_name_that_cannot_be_there_is_lacking() {
    let shape = Shape::of(["free"]).with("row", Shape::of(["id"]));
    let lacks = |text: &str| shape.lacks(&text.parse().unwrap());
    assert!(lacks("free.any.thing + row.id + len(map(free as x, x.y))").is_empty());
    assert_eq!(lacks("row.di.x"), ["`row.di` in `row.di.x` will never exist (there is id)"]);
    assert_eq!(lacks("fre").len(), 1);
}

#[test]
fn a_day_on_a_calendar_is_a_working_day() {
    let (zone, at) = ("Europe/London".parse().unwrap(), |time: &str| format!("2026-12-{time}:00Z").parse().unwrap());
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
        let (calendar, span) = (calendar(hours), span.parse::<Span>().unwrap());
        assert_eq!(span.after(at(start), Some(&calendar), zone), at(end), "{hours} {start} {span}");
        let latest_start = calendar.before(at(end), span.length(Some(&calendar)), zone);
        assert_eq!(latest_start, calendar.closed_until(at(start), zone).unwrap_or(at(start)));
    }
    assert_eq!("1d 90seconds".parse::<Span>().unwrap().length(None).as_secs(), 86_490);
}

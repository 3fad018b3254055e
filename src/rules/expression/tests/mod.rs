mod properties;

use serde_json::{Value, json};

use super::{date_methods::METHODS, functions::FUNCTIONS, *};
use crate::rules::Calendars;

const PAYLOAD: &str = r#"{"amount":10.50,"ref":74537604221431003881865,"long":1234567890123456789012345678901234567890,
    "word":"lots","code":"1500","none":null,"at":"2026-07-01 09:00","items":[{"n":1},{"n":2}],"fee":25,"tier":"VIP",
    "max":79228162514264337593543950335,"payload":{"earlier":7},"blocked":[5411],"credit-check":{"score":3}}"#;

fn evaluate(text: &str, payload: &Value, zone: &str) -> Result<Value, ExpressionError> {
    let calendars: Calendars = toml::from_str("uk.holidays = [2026-12-25, 2026-12-28]").unwrap();
    text.parse::<Expression>()?.value(&Scope::of(payload, zone.parse().unwrap(), &calendars))
}

fn value(text: &str) -> Result<String, ExpressionError> {
    evaluate(text, &serde_json::from_str(PAYLOAD).unwrap(), "America/New_York").map(|value| value.to_string())
}

#[test]
fn the_manual_has_a_true_example_of_every_function() {
    let manual = include_str!("../../../../docs/expressions.md");
    let payload = serde_json::from_str(manual.split("```").nth(1).unwrap().trim_start_matches("json")).unwrap();
    let tables = manual.split("| Example | Gives |").skip(1);
    let rows = tables.flat_map(|table| table.lines().skip(2).take_while(|line| !line.is_empty()));
    let mut examples = String::new();
    for row in rows {
        let cells = Vec::from_iter(row.split('`'));
        assert_eq!(evaluate(cells[1], &payload, "Europe/London").unwrap().to_string(), cells[3], "{row}");
        examples += &format!(" {}", cells[1].replace(['[', '('], "( "));
    }
    let loops = ["all", "none", "some", "one", "filter", "map", "flatMap", "count"];
    let functions = FUNCTIONS.iter().map(|function| function.name()).chain(loops).map(|name| format!(" {name}("));
    for call in functions.chain(METHODS.iter().map(|method| format!(".{}(", method.name()))) {
        assert!(examples.contains(&call), "{call}");
    }
}

#[test]
fn values_are_exact() {
    for (expression, expected) in [
        ("0.1 + 0.2 == 0.3", "true"),
        ("amount", "10.50"),
        ("ref + 1", "74537604221431003881866"),
        ("{ z: long, a: [ref] }", r#"{"a":[74537604221431003881865],"z":1234567890123456789012345678901234567890}"#),
        ("round(-0.001, 2)", "0.00"),
        ("round(100 / 3 * 3 + 1000000, 2)", "1000100.00"),
        ("number(code) == 1500 and code in ['1500']", "true"),
        ("none", "null"),
        ("none.any == null and none != 5 and (missing.any ?? 3) == 3", "true"),
        ("[missing ?? absent ?? 1, items[2].n ?? 2, word.x ?? 3, (missing) ?? null]", "[1,2,3,null]"),
        ("[fee ?? (amount * 0.015), 1 + fee ?? 0, missing ?? 0 < 1]", "[25,26,true]"),
        ("amount == 0 ? 0 : 21 / amount", "2"),
        ("false and 1 / 0 > 1", "false"),
        ("sum(map(filter(items, #.n != 1), #.n / 2))", "1"),
        ("map(items as outer, count(items, #.n >= outer.n))", "[2,1]"),
        ("payload.amount + payload.payload.earlier + payload['credit-check'].score", "20.50"),
        ("extract('123', '(VROL-)?([0-9]+)')[2]", r#""123""#),
        ("extract('case 123', '(\\d+)')[1] + upper(word) + `-${amount}`", r#""123LOTS-10.50""#),
        ("[len('Müller'), ('Müller')[1], ('Müller')[4:], matches(code, '^' + '1')]", r#"[6,"ü","er",true]"#),
        ("d(at).tz('UTC').format('%H:%M')", r#""13:00""#),
        ("d('2026-03-30', 'Europe/London').sub(1, 'day').format('%Y-%m-%d')", r#""2026-03-29""#),
        ("d('2026-01-31') <= '2026-01-31' and '2026-01-31' == d('2026-01-31')", "true"),
        ("d(at) < d('2026-07-02') and d() > '2020-01-01' and not d(word).isValid()", "true"),
        ("[d('20260324'), d('2026/03/24 13:05')]", r#"["2026-03-24T00:00:00-04:00","2026-03-24T13:05:00-04:00"]"#),
        ("d('2026-03-24T13:05:00.25+0100')", r#""2026-03-24T08:05:00.25-04:00""#),
        ("d('9999-12-31') > d() ? d('9999-12-31').format('%F') : ''", r#""9999-12-31""#),
        ("d('2026-11-01T01:30-05:00').add(0, 'day').startOf('hour')", r#""2026-11-01T01:00:00-05:00""#),
        ("d('2026-12-26').sub(1, 'day', 'uk')", r#""2026-12-24T00:00:00-05:00""#),
    ] {
        assert_eq!(value(expression).unwrap(), expected, "{expression}");
    }
}

#[test]
fn what_cannot_be_known_is_an_error() {
    for (expression, expected) in [
        ("ammount", "there is no `ammount`; did you mean `amount`?"),
        ("teir == 'VIP'", "did you mean `tier`?"),
        ("missing == null", "write `missing ?? DEFAULT`"),
        ("number(missing) ?? 0", "there is no `missing`"),
        ("missing ?? absent", "there is no `absent`"),
        ("items[missing] ?? 0", "there is no `missing`"),
        ("map(items, #.m)", "did you mean `#.n`?"),
        ("items[2]", "the list has 2"),
        ("payload.earlier", "the earlier record's is `payload.payload.earlier`"),
        ("credit-check.score", "did you mean `payload['credit-check']`?"),
        ("word > 1000", "cannot compare text with a number"),
        ("none > 1000", "cannot compare null"),
        ("code != 1500", "cannot compare text with a number"),
        ("'5411' in blocked", "cannot compare text with a number"),
        ("contains(blocked, '5411')", "cannot compare text with a number"),
        ("items > items", "cannot compare a list"),
        ("blocked == ['5411']", "cannot compare a number with text"),
        ("items[0] == items", "cannot compare an object with a list"),
        ("long == long", "over 28 digits"),
        ("long + 1", "two numbers"),
        ("ref + 0.0000000001", "over 28 digits"),
        ("sum([max, max])", "over 28 digits"),
        ("{ a: 1 / 0 }", "division by zero"),
        ("5 % (amount - amount)", "division by zero"),
        ("bool('')", "none of true"),
        ("number('1_000')", "not a number"),
        ("d(word) < d(at)", "not a date"),
        ("d(at) == word", "not a date"),
        ("d(fee)", "a number is not a date"),
        ("d(at).add(1.5, 'day')", "whole number"),
        ("d(at).add(9000, 'year')", "outside the years"),
        ("d(at).add(1, 'day', 'us')", "there is no [calendars.us]"),
        ("d(at).add(1, 'hour', 'uk')", "must be 'day'"),
        ("'a' + string(none)", "this is null"),
        ("`a${none}`", "this is null"),
        ("word and true", "true or false is needed"),
    ] {
        let error = value(expression).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn what_the_language_lacks_is_refused_as_it_is_read() {
    let nested = |depth, inner| format!("{}{inner}{}", "(".repeat(depth), ")".repeat(depth));
    for (expression, expected) in [
        ("fee ?? amount * 0.015", "needs brackets"),
        ("2 * fee ?? 1 + 2", "needs brackets"),
        ("-2 ^ 2", "needs brackets"),
        ("d(20260324)", "a number is not a date"),
        ("d('24-03-26')", "not a date such as"),
        ("d('GB')", "not a date such as"),
        ("d('2026-02-30')", "not a date such as"),
        ("d(at).format('YYYY-MM-DD')", "such as '%Y-%m-%d"),
        ("d(at).format('%Y-%J')", "the format cannot be used"),
        ("d(at).add(1, 'M')", "a unit is"),
        ("d(at).add('1d')", "it is written .add(count, unit"),
        ("d(at).tz('London')", "a zone is named"),
        ("d(at).isToday()", "there is no function isToday()"),
        ("rand(5)", "there is no function rand()"),
        ("date(at)", "there is no function date()"),
        ("uper(word)", "did you mean upper()?"),
        ("max(1, 2)", "it is written max(list)"),
        ("matches(word, '(')", "no regular expression"),
        ("amount = 5", "compare with =="),
        ("amount >", "not an expression"),
        ("", "not an expression"),
        ("#", "the item of a loop"),
        ("map([0..999999999], #)", "cannot be looped over"),
        (&nested(3000, "1"), "nested too deeply"),
        (&nested(40, "1 in [0..2]"), "nested too deeply"),
        (&["1"; 1000].join("+"), "nested too deeply"),
        (&format!("{}1", "-".repeat(1000)), "nested too deeply"),
        (&format!("{}1", "-".repeat(9000)), "over 1000 operators"),
    ] {
        let error = expression.parse::<Expression>().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_evaluation_has_a_budget_far_above_real_use() {
    let payload = json!({ "ids": Vec::from_iter(0..30_000), "text": "x".repeat(500_000) });
    let run = |text: &str| evaluate(text, &payload, "UTC").map_err(|error| error.to_string());
    assert_eq!(run("sum(map(filter(ids, # % 2 == 0 and # >= 0), round(# * 1.0)))").unwrap(), json!(224_985_000));
    for expression in [
        "count(ids as id, count(ids, # == id) > 1)",
        "count(ids, # in ids)",
        "map(ids, ids)",
        "flatten(map(ids, ids))",
        "map(ids, text + text)",
        "count(ids, contains(text, 'y'))",
        "count(ids, matches('a', string(#)))",
        "d().add(99999999, 'day', 'uk')",
    ] {
        assert!(run(expression).unwrap_err().contains("over the limit"), "{expression}");
    }
}

#[test]
fn it_knows_the_names_that_must_be_there() {
    let expression: Expression = "a + (b.c ?? d ?? e) + (a ?? 0) + len(map(f as g, g))".parse().unwrap();
    let mut required = expression.required_names().to_vec();
    required.sort();
    assert_eq!(required, ["a", "e", "f"]);
    for (text, subtracts) in [
        ("credit-check.score", true),
        ("payload.credit-check.score > 1", true),
        ("payload['credit-check'].score - credit", false),
        ("credit-checked", false),
    ] {
        assert_eq!(Expression::unchecked(text).subtracts_in("credit-check"), subtracts, "{text}");
    }
}

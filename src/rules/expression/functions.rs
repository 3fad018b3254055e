//! The functions of the language. The manual has an example of each, and a test runs those.

use std::{cmp::Ordering, collections::BTreeMap};

use regex::{Regex, RegexBuilder};
use rust_decimal::{Decimal, RoundingStrategy};
use zen_expression::lexer::ArithmeticOperator::{Add, Divide};

use super::{budget::Result, context::Evaluator, date::Date, decimal, value::Operand};
use crate::model::{Time, Zone};

pub const NUMBER_AS_DATE: &str = "a number is not a date; for 20260324, write d(string(x)), \
    and for seconds since 1970, d('1970-01-01T00:00Z').add(x, 'second')";

pub type Builtin = for<'a> fn(&mut Evaluator<'a>, &[Operand<'a>]) -> Result<Operand<'a>>;

pub struct Function {
    /// Its name, and its parameters in brackets. A method's starts with a dot.
    pub usage: &'static str,
    pub parameters: &'static [Parameter],
    /// How many of them.
    pub required: usize,
    pub call: Builtin,
}

/// How an argument that is written out is tried as the expression is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Parameter {
    Any,
    Pattern,
    Date,
    Unit,
    Zone,
    Format,
    Calendar,
}

impl Function {
    pub const fn new(usage: &'static str, parameters: &'static [Parameter], call: Builtin) -> Self {
        Self { usage, parameters, required: parameters.len(), call }
    }

    pub const fn requiring(self, required: usize) -> Self {
        Self { required, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.usage.trim_start_matches('.').split('(').next().unwrap_or_default()
    }
}

const ONE: &[Parameter] = &[Parameter::Any];
const TWO: &[Parameter] = &[Parameter::Any; 2];
const WITH_PATTERN: &[Parameter] = &[Parameter::Any, Parameter::Pattern];

pub static FUNCTIONS: &[Function] = &[
    Function::new("abs(number)", ONE, |_, given| Ok(Operand::Number(given[0].number()?.abs()))),
    Function::new("floor(number)", ONE, |_, given| round(given, RoundingStrategy::ToNegativeInfinity)),
    Function::new("ceil(number)", ONE, |_, given| round(given, RoundingStrategy::ToPositiveInfinity)),
    Function::new("round(number, places)", TWO, |_, given| round(given, RoundingStrategy::MidpointAwayFromZero))
        .requiring(1),
    Function::new("trunc(number, places)", TWO, |_, given| round(given, RoundingStrategy::ToZero)).requiring(1),
    Function::new("sum(list)", ONE, |context, given| sum(context, given[0]).map(Operand::Number)),
    Function::new("avg(list)", ONE, |context, given| match given[0].list()?.len() {
        0 => Err(EMPTY.into()),
        count => decimal::apply(Divide, sum(context, given[0])?, count.into()).map(Operand::Number),
    }),
    Function::new("min(list)", ONE, |context, given| extreme(context, given[0], Ordering::Less)),
    Function::new("max(list)", ONE, |context, given| extreme(context, given[0], Ordering::Greater)),
    Function::new("len(text or list)", ONE, |context, given| Ok(Operand::Number(context.len(given[0])?.into()))),
    Function::new("upper(text)", ONE, |context, given| recase(context, given[0], str::to_uppercase)),
    Function::new("lower(text)", ONE, |context, given| recase(context, given[0], str::to_lowercase)),
    Function::new("trim(text)", ONE, |context, given| Ok(Operand::Text(context.text(given[0])?.trim()))),
    Function::new("contains(text or list, part)", TWO, |context, given| match given[0] {
        Operand::List(list) => context.is_in(given[1], list).map(Operand::Bool),
        text => Ok(Operand::Bool(context.text(text)?.contains(context.text(given[1])?))),
    }),
    Function::new("startsWith(text, start)", TWO, |context, given| {
        Ok(Operand::Bool(context.text(given[0])?.starts_with(context.text(given[1])?)))
    }),
    Function::new("endsWith(text, end)", TWO, |context, given| {
        Ok(Operand::Bool(context.text(given[0])?.ends_with(context.text(given[1])?)))
    }),
    Function::new("split(text, separator)", TWO, |context, given| {
        match [context.text(given[0])?, context.text(given[1])?] {
            [_, ""] => Err("the separator is empty".into()),
            [text, separator] => context.new_list(text.split(separator).map(Operand::Text)),
        }
    }),
    Function::new("matches(text, regex)", WITH_PATTERN, |context, given| {
        search(context, given, |pattern, text| Operand::Bool(pattern.is_match(text)))
    }),
    Function::new("extract(text, regex)", WITH_PATTERN, extract),
    Function::new("flatten(list)", ONE, flatten),
    Function::new("merge(list of objects)", ONE, merge),
    Function::new("keys(object)", ONE, |context, given| {
        context.new_list(given[0].object()?.fields().into_iter().map(|(name, _)| Operand::Text(name)))
    }),
    Function::new("values(object)", ONE, |context, given| {
        context.new_list(given[0].object()?.fields().into_iter().map(|(_, value)| value))
    }),
    Function::new("string(value)", ONE, |context, given| context.string(given[0]).map(Operand::Text)),
    Function::new("number(text)", ONE, |context, given| {
        number(context, given[0])?
            .map(Operand::Number)
            .ok_or_else(|| "the text is not a number such as -1234.50, of up to 28 digits".into())
    }),
    Function::new("isNumeric(value)", ONE, |context, given| {
        let is_possible = matches!(given[0], Operand::Text(_) | Operand::Number(_));
        Ok(Operand::Bool(is_possible && number(context, given[0])?.is_some()))
    }),
    Function::new("bool(value)", ONE, boolean),
    Function::new("type(value)", ONE, |_, given| Ok(Operand::Text(type_name(given[0])))),
    Function::new("d(text, zone)", &[Parameter::Date, Parameter::Zone], date).requiring(0),
];

const EMPTY: &str = "the list is empty";

fn round<'a>(given: &[Operand<'a>], strategy: RoundingStrategy) -> Result<Operand<'a>> {
    let places = given.get(1).map_or(Ok(0), |places| places.integer())?;
    let places = u32::try_from(places).map_err(|_| "the places must not be below 0")?;
    Ok(Operand::Number(given[0].number()?.round_dp_with_strategy(places, strategy)))
}

fn sum<'a>(context: &mut Evaluator<'a>, list: Operand<'a>) -> Result<Decimal> {
    let list = list.list()?;
    context.budget.step(list.len())?;
    list.items().try_fold(Decimal::ZERO, |total, item| decimal::apply(Add, total, item.number()?))
}

fn extreme<'a>(context: &mut Evaluator<'a>, list: Operand<'a>, wanted: Ordering) -> Result<Operand<'a>> {
    let list = list.list()?;
    context.budget.step(list.len())?;
    // The first is compared with itself too, which refuses a list of one text.
    list.items().try_fold(list.get(0).ok_or(EMPTY)?, |best, item| {
        Ok(if item.order(best, &mut context.budget)? == wanted { item } else { best })
    })
}

fn recase<'a>(context: &mut Evaluator<'a>, text: Operand<'a>, change: fn(&str) -> String) -> Result<Operand<'a>> {
    let text = context.text(text)?;
    context.budget.step(if text.is_ascii() { 0 } else { text.len() / 2 })?;
    context.new_text(&change(text))
}

pub fn pattern(text: &str) -> Result<Regex> {
    RegexBuilder::new(text).size_limit(4 << 20).build().map_err(|error| {
        let words = error.to_string();
        format!("it is no regular expression ({})", words.lines().last().unwrap_or_default()).into()
    })
}

fn search<'a, T>(context: &mut Evaluator<'a>, given: &[Operand<'a>], look: fn(&Regex, &'a str) -> T) -> Result<T> {
    const STEPS_TO_COMPILE: usize = 10_000;
    let text = context.text(given[0])?;
    context.budget.step(text.len() / 4)?;
    if let Operand::Pattern(pattern) = given[1] {
        return Ok(look(pattern, text));
    }
    let source = context.text(given[1])?;
    // At worst, a search takes the product of the two lengths.
    context.budget.step(source.len().saturating_mul(text.len()) / 16)?;
    if !context.patterns.contains_key(source) {
        context.budget.step(STEPS_TO_COMPILE + source.len() * 100)?;
        context.budget.allocate(256 << 10)?;
        context.patterns.insert(source, pattern(source)?);
    }
    Ok(look(&context.patterns[source], text))
}

/// A group that took no part is null, so that the others keep their numbers.
fn extract<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>]) -> Result<Operand<'a>> {
    let groups = search(context, given, |pattern, text| {
        let found = pattern.captures(text);
        let groups = found.iter().flat_map(|groups| groups.iter());
        Vec::from_iter(groups.map(|group| group.map_or(Operand::Null, |group| Operand::Text(group.as_str()))))
    })?;
    context.new_list(groups)
}

fn flatten<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>]) -> Result<Operand<'a>> {
    let list = given[0].list()?;
    context.budget.step(list.len())?;
    context.new_list(list.items().flat_map(|item| {
        let inner = if let Operand::List(inner) = item { Some(inner) } else { None };
        inner.into_iter().flat_map(|inner| inner.items()).chain(inner.is_none().then_some(item))
    }))
}

fn merge<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>]) -> Result<Operand<'a>> {
    let mut merged = BTreeMap::new();
    for object in given[0].list()?.items() {
        let fields = if matches!(object, Operand::Null) { Vec::new() } else { object.object()?.fields() };
        context.budget.step(1 + fields.len() * 10)?;
        merged.extend(fields);
    }
    context.new_object(merged)
}

fn number<'a>(context: &mut Evaluator<'a>, value: Operand<'a>) -> Result<Option<Decimal>> {
    match value {
        Operand::Number(number) => Ok(Some(number)),
        Operand::Bool(value) => Ok(Some(u8::from(value).into())),
        _ => Ok(decimal::parse(context.text(value)?.trim())),
    }
}

fn boolean<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>]) -> Result<Operand<'a>> {
    if let Operand::Bool(_) = given[0] {
        return Ok(given[0]);
    }
    match context.string(given[0])?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "1" => Ok(Operand::Bool(true)),
        "false" | "no" | "n" | "0" => Ok(Operand::Bool(false)),
        _ => Err("it is none of true, yes, y, 1, false, no, n and 0".into()),
    }
}

fn type_name(value: Operand) -> &'static str {
    match value {
        Operand::Null => "null",
        Operand::Bool(_) => "bool",
        Operand::Number(_) | Operand::LongNumber(_) => "number",
        Operand::Text(_) | Operand::Pattern(_) => "string",
        Operand::Date(_) => "date",
        Operand::List(_) => "array",
        Operand::Object(_) => "object",
    }
}

pub fn zone(name: &str) -> Result<Zone> {
    name.parse().map_err(|_| "a zone is named as Europe/London is".into())
}

/// Text without an offset is in `zone`.
pub fn as_date(value: Operand, zone: Zone) -> Result<Date> {
    match value {
        Operand::Date(date) => Ok(*date),
        Operand::Text(text) => Date::parse(text, zone),
        Operand::Number(_) => Err(NUMBER_AS_DATE.into()),
        _ => Err(value.is_not("a date")),
    }
}

fn date<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>]) -> Result<Operand<'a>> {
    let now = || crate::sandbox::now().unwrap_or_else(|| Time::from(chrono::Utc::now()));
    let date = match *given {
        [] => Date::of_time(context.scope.now.unwrap_or_else(now), context.scope.zone)?,
        [value] => as_date(value, context.scope.zone)?,
        [value, name, ..] => zone(context.text(name)?).and_then(|zone| as_date(value, zone)?.in_zone(zone))?,
    };
    context.new_date(date)
}

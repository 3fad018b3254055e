//! The methods of a date. Each gets the date as its first argument.

use std::cmp::Ordering;

use chrono::NaiveDate;
use jiff::{Span, civil};

use super::{
    budget::{Fault, Result},
    context::Evaluator,
    date::{Date, HOUR, MINUTE, SECOND, TimeUnit},
    functions::{self, Function, Parameter, as_date},
    value::Operand,
};
use crate::{model::nearest, rules::Calendar};

const ALONE: &[Parameter] = &[Parameter::Date];
const WITH_UNIT: &[Parameter] = &[Parameter::Date, Parameter::Unit];
const TO_MOVE: &[Parameter] = &[Parameter::Date, Parameter::Any, Parameter::Unit, Parameter::Calendar];
const TO_COMPARE: &[Parameter] = &[Parameter::Date, Parameter::Date, Parameter::Unit];
const TO_DIFF: &[Parameter] = &[Parameter::Date, Parameter::Date, Parameter::Unit, Parameter::Calendar];

pub static METHODS: &[Function] = &[
    Function::new(".add(count, unit, calendar)", TO_MOVE, |context, given| shift(context, given, 1)).requiring(3),
    Function::new(".sub(count, unit, calendar)", TO_MOVE, |context, given| shift(context, given, -1)).requiring(3),
    Function::new(".diff(date, unit, calendar)", TO_DIFF, diff).requiring(3),
    Function::new(".startOf(unit)", WITH_UNIT, |context, given| bound(context, given, Date::start_of)),
    Function::new(".endOf(unit)", WITH_UNIT, |context, given| bound(context, given, Date::end_of)),
    Function::new(".set(unit, number)", &[Parameter::Date, Parameter::Unit, Parameter::Any], set),
    Function::new(".tz(zone)", &[Parameter::Date, Parameter::Zone], |context, given| {
        let date = this(context, given)?.in_zone(functions::zone(context.text(given[1])?)?)?;
        context.new_date(date)
    }),
    Function::new(".format(format)", &[Parameter::Date, Parameter::Format], |context, given| {
        let format = context.text(given[1])?;
        // A directive can be padded to 255 characters.
        context.budget.allocate(format.len() * 64)?;
        let text = this(context, given)?.format(format)?;
        context.new_text(&text)
    }),
    Function::new(".isValid()", &[Parameter::Any], |context, given| {
        context.budget.step(Date::STEPS)?;
        Ok(Operand::Bool(as_date(given[0], context.scope.zone).is_ok()))
    }),
    Function::new(".isBefore(date, unit)", TO_COMPARE, |context, given| compare(context, given, Ordering::Less))
        .requiring(2),
    Function::new(".isSame(date, unit)", TO_COMPARE, |context, given| compare(context, given, Ordering::Equal))
        .requiring(2),
    Function::new(".isAfter(date, unit)", TO_COMPARE, |context, given| compare(context, given, Ordering::Greater))
        .requiring(2),
    Function::new(".year()", ALONE, |context, given| part(context, given, |at| at.year())),
    Function::new(".quarter()", ALONE, |context, given| part(context, given, |at| ((at.month() + 2) / 3).into())),
    Function::new(".month()", ALONE, |context, given| part(context, given, |at| at.month().into())),
    Function::new(".week()", ALONE, |context, given| part(context, given, |at| at.iso_week_date().week().into())),
    Function::new(".dayOfYear()", ALONE, |context, given| part(context, given, |at| at.day_of_year())),
    Function::new(".day()", ALONE, |context, given| part(context, given, |at| at.day().into())),
    Function::new(".weekday()", ALONE, |context, given| {
        part(context, given, |at| at.weekday().to_monday_one_offset().into())
    }),
    Function::new(".hour()", ALONE, |context, given| part(context, given, |at| at.hour().into())),
    Function::new(".minute()", ALONE, |context, given| part(context, given, |at| at.minute().into())),
    Function::new(".second()", ALONE, |context, given| part(context, given, |at| at.second().into())),
    Function::new(".timestamp()", ALONE, |context, given| {
        Ok(Operand::Number(this(context, given)?.instant().as_millis().into()))
    }),
];

fn this<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>]) -> Result<Date> {
    context.budget.step(Date::STEPS)?;
    as_date(given[0], context.scope.zone)
}

fn part<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>], of: fn(civil::DateTime) -> i16) -> Result<Operand<'a>> {
    Ok(Operand::Number(of(this(context, given)?.local).into()))
}

fn bound<'a>(
    context: &mut Evaluator<'a>,
    given: &[Operand<'a>],
    of: fn(Date, TimeUnit) -> Result<Date>,
) -> Result<Operand<'a>> {
    let date = of(this(context, given)?, context.text(given[1])?.parse()?)?;
    context.new_date(date)
}

fn compare<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>], wanted: Ordering) -> Result<Operand<'a>> {
    let mut one = this(context, given)?;
    let mut other = as_date(given[1], one.zone)?;
    if let Some(unit) = given.get(2) {
        let unit = context.text(*unit)?.parse()?;
        other = other.in_zone(one.zone)?.start_of(unit)?;
        one = one.start_of(unit)?;
    }
    Ok(Operand::Bool(one.instant().cmp(&other.instant()) == wanted))
}

fn set<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>]) -> Result<Operand<'a>> {
    const NO_SUCH_DATE: &str = "there is no such date or time";
    let date = this(context, given)?;
    let number = given[2].integer()?;
    let small = || i8::try_from(number).map_err(|_| NO_SUCH_DATE);
    let local = match context.text(given[1])?.parse()? {
        TimeUnit::Months(12) => date.local.with().year(number.try_into().map_err(|_| NO_SUCH_DATE)?),
        TimeUnit::Months(1) => date.local.with().month(small()?),
        TimeUnit::Days(1) => date.local.with().day(small()?),
        TimeUnit::Milliseconds(HOUR) => date.local.with().hour(small()?),
        TimeUnit::Milliseconds(MINUTE) => date.local.with().minute(small()?),
        TimeUnit::Milliseconds(SECOND) => date.local.with().second(small()?),
        _ => return Err("the unit is year, month, day, hour, minute or second".into()),
    };
    context.new_date(date.with_local(local.build().map_err(|_| NO_SUCH_DATE)?)?)
}

/// Both methods that take one have it last, after the unit.
fn calendar<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>], unit: TimeUnit) -> Result<Option<&'a Calendar>> {
    let Some(name) = given.get(3) else { return Ok(None) };
    let name = context.text(*name)?;
    let calendars = context.scope.calendars;
    match calendars.get(name) {
        _ if unit != TimeUnit::Days(1) => Err("a calendar counts working days, so the unit must be 'day'".into()),
        None => {
            let near = nearest(name, calendars.keys().map(String::as_str));
            let advice = near.map(|near| format!("; did you mean '{near}'?")).unwrap_or_default();
            Err(Fault::NoCalendar(format!("there is no [calendars.{}]{advice}", &name[..name.floor_char_boundary(60)])))
        }
        found => Ok(found),
    }
}

fn works_on(context: &mut Evaluator, calendar: &Calendar, day: civil::Date) -> Result<bool> {
    context.budget.step(3)?;
    let day = NaiveDate::from_ymd_opt(day.year().into(), day.month() as u32, day.day() as u32);
    Ok(day.is_some_and(|day| calendar.works_on(day)))
}

/// On a calendar, the day that it starts from does not count, and the time of day is kept.
fn shift<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>], sign: i64) -> Result<Operand<'a>> {
    let date = this(context, given)?;
    let count = given[1].integer()?.saturating_mul(sign);
    let unit = context.text(given[2])?.parse()?;
    let Some(calendar) = calendar(context, given, unit)? else { return context.new_date(date.add(count, unit)?) };
    let mut day = date.local.date();
    let mut left = count.unsigned_abs();
    while left > 0 {
        day = day.checked_add(Span::new().days(count.signum())).map_err(|_| "it passes the year 9999")?;
        left -= u64::from(works_on(context, calendar, day)?);
    }
    context.new_date(date.with_local(day.to_datetime(date.local.time()))?)
}

/// On a calendar: the working days after the earlier date, up to and including the later.
fn diff<'a>(context: &mut Evaluator<'a>, given: &[Operand<'a>]) -> Result<Operand<'a>> {
    let end = this(context, given)?;
    let start = as_date(given[1], end.zone)?.in_zone(end.zone)?;
    let unit = context.text(given[2])?.parse()?;
    let Some(calendar) = calendar(context, given, unit)? else {
        return Ok(Operand::Number(end.since(start, unit)?.into()));
    };
    let [from, to] = [start, end].map(|date| date.local.date());
    let mut count = 0;
    for day in from.min(to).series(Span::new().days(1)).skip(1).take_while(|day| *day <= from.max(to)) {
        count += i64::from(works_on(context, calendar, day)?);
    }
    Ok(Operand::Number(if from <= to { count } else { -count }.into()))
}

//! What operators and functions work with during one evaluation. Whatever it reads or makes is paid for.

use std::collections::BTreeMap;

use bumpalo::Bump;
use regex::Regex;

use super::{
    budget::{Budget, Result},
    date::Date,
    decimal,
    scope::Scope,
    value::{ListValue, ObjectValue, Operand},
};

pub struct Evaluator<'a> {
    pub scope: &'a Scope<'a>,
    pub budget: Budget,
    /// The regular expressions that the data has given.
    pub patterns: BTreeMap<&'a str, Regex>,
    /// The item of each enclosing loop.
    pub items: Vec<Operand<'a>>,
    arena: &'a Bump,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &'a Scope<'a>, budget: Budget, arena: &'a Bump) -> Self {
        Self { scope, budget, patterns: BTreeMap::new(), items: Vec::new(), arena }
    }

    pub fn is_in(&mut self, value: Operand<'a>, list: ListValue<'a>) -> Result<bool> {
        for item in list.items() {
            self.budget.step(1)?;
            if value.equals(item, &mut self.budget)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Of text, in characters.
    pub fn len(&mut self, value: Operand<'a>) -> Result<usize> {
        match value {
            Operand::List(list) => Ok(list.len()),
            _ => Ok(self.text(value)?.chars().count()),
        }
    }

    /// It pays for reading the text once. A date counts as its text.
    pub fn text(&mut self, value: Operand<'a>) -> Result<&'a str> {
        match value {
            Operand::Text(text) => self.budget.read(text).map(|()| text),
            Operand::Date(date) => self.budget.step(Date::STEPS).and_then(|()| self.keep(&date.to_string())),
            _ => Err(value.is_not("text")),
        }
    }

    /// The same, and numbers and truth values are converted.
    pub fn string(&mut self, value: Operand<'a>) -> Result<&'a str> {
        match value {
            Operand::Bool(value) => Ok(if value { "true" } else { "false" }),
            Operand::Number(number) => self.keep(&decimal::text(number)),
            Operand::LongNumber(number) => Ok(number.as_str()),
            _ => self.text(value),
        }
    }

    fn keep(&mut self, text: &str) -> Result<&'a str> {
        self.budget.allocate(text.len())?;
        Ok(self.arena.alloc_str(text))
    }

    pub fn new_text(&mut self, text: &str) -> Result<Operand<'a>> {
        self.keep(text).map(Operand::Text)
    }

    pub fn new_date(&mut self, date: Date) -> Result<Operand<'a>> {
        self.budget.step(Date::STEPS)?;
        Ok(Operand::Date(self.arena.alloc(date)))
    }

    /// It pays as it goes, so the items may be any number.
    pub fn new_list(&mut self, items: impl IntoIterator<Item = Operand<'a>>) -> Result<Operand<'a>> {
        let pay = |item| self.budget.step(1).and_then(|()| self.budget.allocate(size_of::<Operand>())).map(|()| item);
        let items = items.into_iter().map(pay).collect::<Result<Vec<_>>>()?;
        Ok(Operand::List(ListValue::Made(self.arena.alloc_slice_copy(&items))))
    }

    pub fn new_object(&mut self, fields: BTreeMap<&'a str, Operand<'a>>) -> Result<Operand<'a>> {
        self.budget.allocate(fields.len() * size_of::<(&str, Operand)>())?;
        Ok(Operand::Object(ObjectValue::Made(self.arena.alloc_slice_fill_iter(fields))))
    }
}

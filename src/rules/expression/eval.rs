//! Evaluating a tree.

use std::collections::BTreeMap;

use bumpalo::Bump;
use serde_json::Value;
use zen_expression::{functions::ClosureFunction, lexer::ArithmeticOperator};

use super::{
    budget::{Budget, Fault, Result},
    context::Evaluator,
    decimal,
    scope::{Scope, suggestion},
    tree::Tree,
    value::Operand,
};

#[derive(Clone, Copy, PartialEq)]
pub enum IfAbsent {
    Fail,
    Null,
}

pub fn run(tree: &Tree, scope: &Scope, budget: Budget, if_absent: IfAbsent) -> Result<Value> {
    let arena = Bump::new();
    let mut evaluator = Evaluator::new(scope, budget, &arena);
    evaluator.find(tree, if_absent)?.json(&mut evaluator.budget)
}

impl<'a> Evaluator<'a> {
    fn value(&mut self, tree: &'a Tree) -> Result<Operand<'a>> {
        self.find(tree, IfAbsent::Fail)
    }

    fn holds(&mut self, tree: &'a Tree) -> Result<bool> {
        self.value(tree)?.boolean()
    }

    fn both(&mut self, [left, right]: &'a [Tree; 2]) -> Result<[Operand<'a>; 2]> {
        Ok([self.value(left)?, self.value(right)?])
    }

    /// `if_absent` is for a name and the fields after it, and not for what else they are made of.
    fn find(&mut self, tree: &'a Tree, if_absent: IfAbsent) -> Result<Operand<'a>> {
        self.budget.step(1)?;
        Ok(match tree {
            Tree::Null => Operand::Null,
            Tree::Bool(value) => Operand::Bool(*value),
            Tree::Number(number) => Operand::Number(*number),
            Tree::Text(text) => Operand::Text(text),
            Tree::Pattern(pattern) => Operand::Pattern(pattern),
            Tree::Item(level, _) => self.items[*level],
            Tree::Name(name) => match self.scope.get(name) {
                Some(value) => value,
                None if if_absent == IfAbsent::Null => Operand::Null,
                None => return Err(absent(tree, &suggestion(None, name, &self.scope.names()))),
            },
            Tree::Member(parts) => {
                let of = self.find(&parts[0], if_absent)?;
                let which = self.value(&parts[1])?;
                match self.member(of, which)? {
                    Some(value) => value,
                    None if if_absent == IfAbsent::Null => Operand::Null,
                    None => return Err(absent(tree, &why_absent(&parts[0].spelt(), of, which))),
                }
            }
            Tree::Default(parts) => match self.find(&parts[0], IfAbsent::Null)? {
                Operand::Null => self.find(&parts[1], if_absent)?,
                value => value,
            },
            Tree::Conditional(parts) => {
                let chosen = if self.holds(&parts[0])? { &parts[1] } else { &parts[2] };
                self.find(chosen, if_absent)?
            }
            Tree::Not(inner) => Operand::Bool(!self.holds(inner)?),
            Tree::And(parts) => Operand::Bool(self.holds(&parts[0])? && self.holds(&parts[1])?),
            Tree::Or(parts) => Operand::Bool(self.holds(&parts[0])? || self.holds(&parts[1])?),
            Tree::Negate(inner) => Operand::Number(-self.value(inner)?.number()?),
            Tree::Arithmetic(operator, parts) => self.arithmetic(*operator, parts)?,
            Tree::Equal(parts) => {
                let [left, right] = self.both(parts)?;
                Operand::Bool(left.equals(right, &mut self.budget)?)
            }
            Tree::Order(holds, parts) => {
                let [left, right] = self.both(parts)?;
                Operand::Bool(holds(left.order(right, &mut self.budget)?))
            }
            Tree::In(parts) => match self.both(parts)? {
                [name, Operand::Object(object)] => Operand::Bool(object.get(self.text(name)?).is_some()),
                [value, list] => Operand::Bool(self.is_in(value, list.list()?)?),
            },
            Tree::InRange(parts, included) => Operand::Bool(self.is_in_range(parts, *included)?),
            Tree::Slice(whole, ends) => self.slice(whole, ends)?,
            Tree::Template(parts) => self.template(parts)?,
            Tree::List(items) => {
                let items = items.iter().map(|item| self.value(item)).collect::<Result<Vec<_>>>()?;
                self.new_list(items)?
            }
            Tree::Object(fields) => self.object(fields)?,
            Tree::Loop(kind, parts) => self.each(*kind, parts)?,
            Tree::Call(function, arguments) => {
                let mut values = [Operand::Null; 4];
                for (value, argument) in values.iter_mut().zip(arguments) {
                    *value = self.value(argument)?;
                }
                (function.call)(self, &values[..arguments.len()]).map_err(|fault| match fault {
                    Fault::Invalid(why) => format!("{}: {why}", function.usage).into(),
                    other => other,
                })?
            }
        })
    }

    /// Any field of null is null.
    fn member(&mut self, of: Operand<'a>, which: Operand<'a>) -> Result<Option<Operand<'a>>> {
        let position = || Ok::<_, Fault>(usize::try_from(which.integer()?).ok());
        Ok(match (of, which) {
            (Operand::Null, _) => Some(Operand::Null),
            (Operand::Object(object), _) => object.get(self.text(which)?),
            (Operand::List(list), Operand::Number(_)) => position()?.and_then(|at| list.get(at)),
            (Operand::Text(text), Operand::Number(_)) => {
                self.budget.read(text)?;
                position()?.and_then(|at| characters(text, at, at)).map(Operand::Text)
            }
            (_, Operand::Text(_) | Operand::Number(_)) => None,
            _ => return Err(which.is_not("a name or a position")),
        })
    }

    fn slice(&mut self, whole: &'a Tree, [from, to]: &'a [Option<Box<Tree>>; 2]) -> Result<Operand<'a>> {
        let whole = self.value(whole)?;
        let length = self.len(whole)?;
        let mut end = |end: &'a Option<Box<Tree>>| end.as_ref().map(|end| self.value(end)?.integer()).transpose();
        let first = usize::try_from(end(from)?.unwrap_or(0));
        let last = usize::try_from(end(to)?.unwrap_or(length as i64 - 1));
        match (whole, first, last) {
            (Operand::List(list), Ok(first), Ok(last)) if first <= last && last < length => {
                self.new_list((first..=last).filter_map(|at| list.get(at)))
            }
            (Operand::Text(text), Ok(first), Ok(last)) if let Some(part) = characters(text, first, last) => {
                Ok(Operand::Text(part))
            }
            _ => Err(format!(
                "a slice includes both its ends, counts from 0, and must lie within the {length} there are"
            )
            .into()),
        }
    }

    fn arithmetic(&mut self, operator: ArithmeticOperator, parts: &'a [Tree; 2]) -> Result<Operand<'a>> {
        const STEPS_OF_POWER: usize = 100;
        match self.both(parts)? {
            [Operand::Number(left), Operand::Number(right)] => {
                self.budget.step(if operator == ArithmeticOperator::Power { STEPS_OF_POWER } else { 1 })?;
                decimal::apply(operator, left, right).map(Operand::Number)
            }
            [left @ Operand::Text(_), right @ (Operand::Text(_) | Operand::Date(_))]
            | [left @ Operand::Date(_), right @ Operand::Text(_)]
                if operator == ArithmeticOperator::Add =>
            {
                let parts = [self.text(left)?, self.text(right)?];
                self.new_text(&parts.concat())
            }
            [left, right] => {
                let texts = if operator == ArithmeticOperator::Add { " or two texts" } else { "" };
                let advice = match (left, right) {
                    (Operand::Null, _) | (_, Operand::Null) => "; ?? gives a default",
                    (Operand::Date(_), _) | (_, Operand::Date(_)) => "; a date has .add(), .sub() and .diff()",
                    (Operand::Text(_), _) | (_, Operand::Text(_)) => "; number() and string() convert",
                    _ => "",
                };
                let [left, right] = [left, right].map(Operand::in_words);
                Err(format!("a sum needs two numbers{texts}, and has {left} and {right}{advice}").into())
            }
        }
    }

    fn is_in_range(&mut self, [value, low, high]: &'a [Tree; 3], included: [bool; 2]) -> Result<bool> {
        let [value, low, high] = [self.value(value)?, self.value(low)?, self.value(high)?];
        let orders = [low.order(value, &mut self.budget)?, value.order(high, &mut self.budget)?];
        Ok(orders.iter().zip(included).all(|(order, is_included)| order.is_lt() || (is_included && order.is_eq())))
    }

    fn template(&mut self, parts: &'a [Tree]) -> Result<Operand<'a>> {
        let mut whole = String::new();
        for part in parts {
            let value = self.value(part)?;
            let text = self.string(value)?;
            self.budget.allocate(text.len())?;
            whole += text;
        }
        self.new_text(&whole)
    }

    fn object(&mut self, fields: &'a [(Tree, Tree)]) -> Result<Operand<'a>> {
        let mut made = BTreeMap::new();
        for (name, value) in fields {
            let name = self.value(name)?;
            if made.insert(self.text(name)?, self.value(value)?).is_some() {
                return Err("an object has the same name twice".into());
            }
        }
        self.new_object(made)
    }

    fn each(&mut self, kind: ClosureFunction, [list, body]: &'a [Tree; 2]) -> Result<Operand<'a>> {
        use ClosureFunction::{All, Count, Filter, FlatMap, Map, One};
        let mut kept = Vec::new();
        for item in self.value(list)?.list()?.items() {
            self.items.push(item);
            let value = self.value(body)?;
            self.items.pop();
            match (kind, value) {
                (FlatMap, Operand::List(inner)) => {
                    self.budget.step(inner.len())?;
                    kept.extend(inner.items());
                }
                (Map | FlatMap, _) => kept.push(value),
                (Filter | Count | One, _) => kept.extend(value.boolean()?.then_some(item)),
                _ if value.boolean()? == (kind == All) => {}
                _ => return Ok(Operand::Bool(kind == ClosureFunction::Some)),
            }
        }
        match kind {
            Map | FlatMap | Filter => self.new_list(kept),
            Count => Ok(Operand::Number(kept.len().into())),
            One => Ok(Operand::Bool(kept.len() == 1)),
            All | ClosureFunction::Some | ClosureFunction::None => Ok(Operand::Bool(kind != ClosureFunction::Some)),
        }
    }
}

fn characters(text: &str, first: usize, last: usize) -> Option<&str> {
    let (start, _) = text.char_indices().nth(first)?;
    let (at, character) = text[start..].char_indices().nth(last.checked_sub(first)?)?;
    Some(&text[start..start + at + character.len_utf8()])
}

fn absent(tree: &Tree, why: &str) -> Fault {
    let name = tree.spelt();
    format!("there is no `{name}`; {why} Where it may be absent, write `{name} ?? DEFAULT`").into()
}

fn why_absent(parent: &str, of: Operand, which: Operand) -> String {
    match (of, which) {
        (Operand::Object(object), Operand::Text(name)) => match object.get("payload") {
            Some(Operand::Object(earlier)) if earlier.get(name).is_some() => {
                format!("the earlier record's is `{parent}.payload.{name}`.")
            }
            _ => suggestion(Some(parent), name, &Vec::from_iter(object.fields().iter().map(|(name, _)| *name))),
        },
        (Operand::List(list), Operand::Number(_)) => format!("the list has {}, counted from 0.", list.len()),
        _ => format!("`{parent}` is {}.", of.in_words()),
    }
}

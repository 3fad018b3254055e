//! Expressions, templates, calendars and decision tables. They are pure, and compiled as the configuration is read.

mod calendar;
mod comparison;
mod condition;
mod decision;
mod expression;
mod fact;
mod index;
mod lookalike;
mod pattern;
mod shape;
mod span;
mod template;
#[cfg(test)]
mod tests;

pub use calendar::{Calendar, Calendars};
pub use condition::Condition;
pub use decision::{DecisionRow, DecisionTable, Untestable};
pub use expression::{Expression, ExpressionError, Scope};
pub use fact::{Fact, as_date, as_number};
pub use pattern::Pattern;
pub use shape::Shape;
pub use span::CalendarSpan;
pub use template::Template;

//! Expressions, templates, calendars and decision tables' cells. They are pure, and compiled as the configuration is read.

mod calendar;
mod comparison;
mod condition;
mod expression;
mod fact;
mod lookalike;
mod scope;
mod shape;
mod span;
mod strict;
mod template;
#[cfg(test)]
mod tests;

pub use calendar::Calendar;
pub use condition::Condition;
pub use expression::{Expression, ExpressionError};
pub use fact::{Fact, as_date, as_number};
pub use scope::Scope;
pub use shape::Shape;
pub use span::Span;
pub use template::Template;

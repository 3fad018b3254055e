//! Expressions, templates, calendars and decision tables' cells. They are pure, and compiled as the configuration is read.

mod calendar;
mod choices;
mod expression;
mod scope;
mod shape;
mod span;
mod strict;
mod template;
#[cfg(test)]
mod tests;

pub use calendar::Calendar;
pub use choices::Choices;
pub use expression::{Expression, ExpressionError};
pub use scope::Scope;
pub use shape::Shape;
pub use span::Span;
pub use template::Template;

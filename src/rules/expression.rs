//! An expression from the configuration. `docs/expressions.md` describes the language.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    str::FromStr,
    sync::Arc,
};

use serde_json::Value;
use zen_expression::vm::{VM, VMError};

use super::{
    Scope,
    scope::json,
    strict::{self, Program, REFUSAL},
};
use crate::model::serde_as_text;

const MOST_BYTES: usize = 10_000;

#[derive(Clone)]
pub struct Expression {
    text: String,
    program: Arc<Program>,
}

crate::model::proved_once!(Expression: Send + Sync { text, program });

#[derive(Debug, thiserror::Error)]
#[error("`{expression}`: {problem}")]
pub struct ExpressionError {
    expression: String,
    problem: String,
}

impl ExpressionError {
    pub(super) fn new(expression: &str, problem: impl ToString) -> Self {
        Self { expression: expression.into(), problem: problem.to_string() }
    }
}

impl FromStr for Expression {
    type Err = ExpressionError;

    fn from_str(text: &str) -> Result<Self, ExpressionError> {
        let text = text.trim();
        if text.len() > MOST_BYTES {
            return Err(ExpressionError::new("…", format!("an expression may be {MOST_BYTES} bytes long")));
        }
        let program =
            strict::compile(text).map_err(|why| ExpressionError::new(text, format!("not an expression ({why})")))?;
        Ok(Self { text: text.into(), program: program.into() })
    }
}

serde_as_text!(Expression);

impl Expression {
    pub fn value(&self, scope: &Scope) -> Result<Value, ExpressionError> {
        // The library's sums panic when they overflow.
        let value = catch_unwind(AssertUnwindSafe(|| VM::new().run(&self.program.code, &scope.0)));
        let value =
            value.map_err(|_| self.error("a value is out of range"))?.map_err(|error| self.error(in_words(error)))?;
        match value.as_str().and_then(|text| text.strip_prefix(REFUSAL)) {
            Some(refusal) => Err(self.error(refusal)),
            None => Ok(json(&value)),
        }
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool, ExpressionError> {
        self.value(scope)?.as_bool().ok_or_else(|| self.error("its value is neither true nor false"))
    }

    pub fn error(&self, problem: impl ToString) -> ExpressionError {
        ExpressionError::new(&self.text, problem)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &[String]> {
        self.program.paths.iter().map(Vec::as_slice)
    }

    pub fn names(&self) -> &[String] {
        &self.program.names
    }

    pub fn reads(&self, name: &str) -> bool {
        self.names().iter().any(|own| own == name)
    }

    /// Whether one record can give it different values.
    pub fn varies(&self) -> bool {
        self.program.varies || self.paths().any(|path| path == ["record", "attempt"])
    }
}

fn in_words(error: VMError) -> String {
    let VMError::OpcodeErr { opcode, message } = error else { return error.to_string() };
    match opcode.as_str() {
        _ if !message.starts_with("Unsupported type") => message,
        "Compare" => "<, >, <= and >= need two numbers or two dates, and a value is missing or is neither; number() and d() convert text".into(),
        "Add" => "+ needs two numbers or two texts, and a value is missing or is of another type".into(),
        _ => format!("a value is missing, or is of a type that does not suit the operation ({})", opcode.to_lowercase()),
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}

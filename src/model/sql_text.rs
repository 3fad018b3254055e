//! The lexer for SQL, and what it can tell of a statement without a database.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlTokenKind {
    /// A keyword, a name or digits.
    Word,
    /// `$1`, `$name`, `?` or `@name`.
    Parameter,
    /// Text or a name in quotes.
    Quoted,
    /// White space or a comment.
    Blank,
    Symbol,
}

use SqlTokenKind::*;

#[derive(Clone, Copy)]
pub struct SqlToken<'a> {
    pub kind: SqlTokenKind,
    pub text: &'a str,
    /// What follows it in the statement.
    pub rest: &'a str,
}

/// What `[…]` means, on which databases differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Brackets {
    Quote,
    Subscript,
}

/// End to end they are the whole text. A quote or a comment that is never closed runs to its end.
pub fn tokens(mut rest: &str, brackets: Brackets) -> impl Iterator<Item = SqlToken<'_>> {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || byte == b'_' || byte == b'$';
    std::iter::from_fn(move || {
        let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let word = || 1 + rest.bytes().skip(1).take_while(|byte| is_in_word(*byte)).count();
        let (kind, length) = match rest.as_bytes() {
            [] => return None,
            [b'-', b'-', ..] => (Blank, through(2, "\n")),
            [b'/', b'*', ..] => (Blank, through(2, "*/")),
            [b'\'' | b'"' | b'`', ..] => (Quoted, through(1, &rest[..1])),
            [b'[', ..] if brackets == Brackets::Quote => (Quoted, through(1, "]")),
            [b'$' | b'?' | b'@', ..] => (Parameter, word()),
            [first, ..] if is_in_word(*first) => (Word, word()),
            [first, ..] if first.is_ascii_whitespace() => (Blank, 1),
            _ => (Symbol, 1),
        };
        let text;
        (text, rest) = rest.split_at(length);
        Some(SqlToken { kind, text, rest })
    })
}

impl SqlToken<'_> {
    /// The `n` of `$n`.
    pub fn number(&self) -> Option<usize> {
        self.text.strip_prefix('$')?.parse().ok()
    }
}

/// Whether its first word is one of these.
pub fn starts_with(statement: &str, verbs: &[&str]) -> bool {
    let first = tokens(statement, Brackets::Subscript).find(|token| token.kind != Blank && token.text != "(");
    first.is_some_and(|first| verbs.iter().any(|verb| first.text.eq_ignore_ascii_case(verb)))
}

/// The highest `$n`, or 0.
pub fn highest_parameter(statement: &str) -> usize {
    tokens(statement, Brackets::Subscript).filter_map(|token| token.number()).max().unwrap_or(0)
}

/// Whether one of its statements is a `COMMIT` or a `ROLLBACK`. An `END` among others may close a trigger's body.
pub fn ends_transaction(script: &str) -> bool {
    let script = script.to_ascii_uppercase();
    let words = tokens(&script, Brackets::Quote).filter(|token| token.kind != Blank).map(|token| token.text);
    let words = Vec::from_iter(words);
    let statements = Vec::from_iter(words.split(|word| *word == ";").filter(|words| !words.is_empty()));
    statements.iter().any(|words| match words {
        ["COMMIT" | "ROLLBACK"] | ["COMMIT" | "ROLLBACK" | "END", "TRANSACTION" | "WORK"] => true,
        ["END"] => statements.len() == 1,
        _ => false,
    })
}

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

/// Databases differ in their quotes and comments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SqlSyntax {
    /// `[…]` is a quoted name.
    BracketNames,
    /// `[…]` is a subscript, `E'…'` has backslash escapes, and comments nest.
    Subscripts,
}

/// End to end they are the whole text. A quote or a comment that is never closed runs to its end.
pub fn tokens(mut rest: &str, syntax: SqlSyntax) -> impl Iterator<Item = SqlToken<'_>> {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || byte == b'_' || byte == b'$';
    let has_subscripts = syntax == SqlSyntax::Subscripts;
    std::iter::from_fn(move || {
        let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let word = || 1 + rest.bytes().skip(1).take_while(|byte| is_in_word(*byte)).count();
        let (kind, length) = match rest.as_bytes() {
            [] => return None,
            [b'-', b'-', ..] => (Blank, through(2, "\n")),
            [b'/', b'*', ..] if has_subscripts && let Some(length) = nested_comment(rest) => (Blank, length),
            [b'/', b'*', ..] => (Blank, through(2, "*/")),
            [b'E' | b'e', b'\'', ..] if has_subscripts => (Quoted, escaped_text(rest)),
            [b'$', ..] if let Some(tag) = dollar_tag(rest) => (Quoted, through(tag.len(), tag)),
            [b'\'' | b'"' | b'`', ..] => (Quoted, through(1, &rest[..1])),
            [b'[', ..] if !has_subscripts => (Quoted, through(1, "]")),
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

/// The length of the comment at the start of `text`, if all the comments in it are closed.
fn nested_comment(text: &str) -> Option<usize> {
    let mut depth = 1;
    let mut at = 2;
    while depth > 0 {
        let change = match text.as_bytes().get(at..at + 2)? {
            b"/*" => 1,
            b"*/" => -1,
            _ => 0,
        };
        depth += change;
        at += if change == 0 { 1 } else { 2 };
    }
    Some(at)
}

/// The length of the `E'…'` at the start of `text`.
fn escaped_text(text: &str) -> usize {
    let mut at = 2;
    loop {
        match text.as_bytes().get(at..).unwrap_or_default() {
            [] => return text.len(),
            [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
            [b'\'', ..] => return at + 1,
            _ => at += 1,
        }
    }
}

/// The `$$` or `$tag$` at the start of `text`.
fn dollar_tag(text: &str) -> Option<&str> {
    let name = &text[1..];
    let after = name.trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '_');
    let is_tag = after.starts_with('$') && !name.starts_with(|first: char| first.is_ascii_digit());
    is_tag.then(|| &text[..text.len() - after.len() + 1])
}

impl SqlToken<'_> {
    /// The `n` of `$n`.
    pub fn number(&self) -> Option<usize> {
        self.text.strip_prefix('$')?.parse().ok()
    }
}

/// Whether its first word is one of these.
pub fn starts_with(statement: &str, verbs: &[&str]) -> bool {
    let first = tokens(statement, SqlSyntax::Subscripts).find(|token| token.kind != Blank && token.text != "(");
    first.is_some_and(|first| verbs.iter().any(|verb| first.text.eq_ignore_ascii_case(verb)))
}

/// The highest `$n`, or 0.
pub fn highest_parameter(statement: &str) -> usize {
    tokens(statement, SqlSyntax::Subscripts).filter_map(|token| token.number()).max().unwrap_or(0)
}

/// Without the semicolons, comments and white space at its end.
pub fn trimmed(statement: &str) -> &str {
    let last = tokens(statement, SqlSyntax::Subscripts).filter(|token| token.kind != Blank && token.text != ";").last();
    last.map_or("", |last| &statement[..statement.len() - last.rest.len()])
}

/// Whether one of its statements commits or rolls back, in either syntax.
pub fn ends_transaction(script: &str) -> bool {
    let script = script.to_ascii_uppercase();
    [SqlSyntax::BracketNames, SqlSyntax::Subscripts].into_iter().any(|syntax| {
        let words = Vec::from_iter(tokens(&script, syntax).filter(|token| token.kind != Blank).map(|token| token.text));
        // `END` is another word for `COMMIT`, unless it closes the body of a trigger or a function.
        let mut is_in_body = false;
        words.split(|word| *word == ";").any(|words| match words {
            ["CREATE", ..] => {
                is_in_body = words.contains(&"BEGIN") && (words.contains(&"TRIGGER") || words.contains(&"ATOMIC"));
                false
            }
            ["END", ..] => !std::mem::take(&mut is_in_body),
            ["ROLLBACK", ..] => !words.contains(&"TO"),
            ["COMMIT" | "ABORT", ..] | ["PREPARE", "TRANSACTION", ..] => true,
            _ => false,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_end_of_the_transaction_counts() {
        for script in ["UPDATE t SET n = 1; END", "end", "commit and chain", "ABORT", r"SELECT E'\''; COMMIT"] {
            assert!(ends_transaction(script), "{script}");
        }
        let trigger = "CREATE TRIGGER t AFTER INSERT ON a BEGIN DELETE FROM b; END";
        assert!(ends_transaction(&format!("{trigger}; END")));
        for script in [trigger, "DO $x$ BEGIN PERFORM 1; END; $x$", "ROLLBACK TO s", "SELECT '; commit;'"] {
            assert!(!ends_transaction(script), "{script}");
        }
    }

    #[test]
    fn a_parameter_in_a_comment_or_a_quote_does_not_count() {
        for text in ["/* a /* b */ $3 */", "/* a /* b */", "$m$fee $5 $m$,", "$$it's$$,", r"E'it\'s $5 \é',"] {
            assert_eq!(highest_parameter(&format!("SELECT {text} $1")), 1, "{text}");
        }
    }

    #[test]
    fn a_comment_may_follow_the_last_semicolon() {
        assert_eq!(trimmed("SELECT ';' ; -- done\n/* ; */"), "SELECT ';'");
    }
}

//! A script repeats the statements, with their parameters numbered on from call to call.

use std::{sync::LazyLock, time::Instant};

use regex::Regex;

use super::{QUICK, Rush};
use crate::store::{Cell, Result, Sql, Tx, theirs::for_sqlite};

/// What is quoted, a comment, a parameter or a word. A parameter's name may go on with `::` or a bracket.
static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|(?s:/\*.*?\*/)|[$?][\w$:(]*|[\w$]+"#).ok()
});

const CHANGES: &str = "\n; SELECT total_changes()";

pub async fn run(rush: &Rush<'_>, tx: &mut Tx) -> Result<Option<Vec<bool>>> {
    let (used, mut changed) = (rush.used(), Vec::new());
    let text = Vec::from_iter(rush.statements.iter().map(|(text, _)| *text)).join("\n;") + CHANGES;
    let Some((pieces, end)) = around_parameters(&text, used.len()) else { return Ok(Some(changed)) };
    tx.limit_statements(rush.limit.min(rush.end.saturating_duration_since(Instant::now()) + QUICK)).await?;
    while let Some(calls) = rush.after(changed.len(), usize::MAX) {
        let (mut script, mut cells) = (CHANGES.to_owned(), Vec::new());
        for call in calls {
            script.push(';');
            script.extend(pieces.iter().map(|(before, number)| format!("{before}${}", cells.len() + number)));
            script += end;
            cells.extend(
                call.iter().zip(&used).map(|(value, used)| if *used { for_sqlite(value) } else { Cell::Text(None) }),
            );
        }
        match tx.all::<i64>(Sql::new(script, cells).verbatim()).await {
            Ok(totals) if totals.len() == calls.len() + 1 => {
                changed.extend(totals.windows(2).map(|pair| pair[0] != pair[1]))
            }
            Err(error) if !error.is_the_statements() => return Err(error),
            _ => return Ok(None),
        }
    }
    tx.limit_statements(rush.limit).await.map(|()| Some(changed))
}

/// Each parameter's number with the text before it, and the text after the last. `None` unless all are `$1` to `$count`.
fn around_parameters(text: &str, count: usize) -> Option<(Vec<(&str, usize)>, &str)> {
    let (mut pieces, mut at) = (Vec::new(), 0);
    for token in TOKEN.as_ref()?.find_iter(text).filter(|token| token.as_str().starts_with(['$', '?'])) {
        let name = token.as_str().strip_prefix('$').filter(|name| !name.starts_with('0'))?;
        pieces.push((&text[at..token.start()], name.parse().ok().filter(|number| *number <= count)?));
        at = token.end();
    }
    Some((pieces, &text[at..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_parameter_is_found() {
        let before = "SELECT 'it''s $1', \"$1\", [$1], `$1`, a$1, '$.a' -- it's $1\n/* ?\n$1 */, f(";
        assert_eq!(around_parameters(&format!("{before}$2,$1)"), 2), Some((vec![(before, 2), (",", 1)], ")")));
        for other in ["?", "?1", "$0", "$01", "$3", "$name", "$1::a", "$1(a)"] {
            assert_eq!(around_parameters(&format!("SELECT $1, {other}"), 2), None, "{other}");
        }
    }
}

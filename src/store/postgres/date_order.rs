//! Whether PostgreSQL reads `03/04/2026` with the day or the month first.
//!
//! The driver starts each session with the month first, which hides the server's own `DateStyle`. Only one that is set
//! for the database or the role can still be found.

use std::sync::LazyLock;

use regex::Regex;

#[expect(clippy::expect_used, reason = "the pattern is fixed")]
static YEAR_LAST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|[^0-9/.:-])(([0-9]{1,2})[/. -]+([0-9]{1,2})[/. -]+[0-9]{2,4})").expect("a sound pattern")
});

/// A select that takes on that order, for the transaction or the session. It gives no row if none is set.
pub(super) fn adopt(is_local: bool) -> String {
    format!(
        "SELECT set_config('DateStyle', 'ISO', {is_local}) FROM (
            SELECT split_part(setting, '=', 2) AS style FROM pg_db_role_setting, unnest(setconfig) AS setting
            WHERE setting ~* '^datestyle=.*(dmy|mdy|ymd|euro|german|us)'
              AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
              AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
            ORDER BY setrole DESC, setdatabase DESC LIMIT 1) AS configured
         WHERE set_config('DateStyle', style, {is_local}) IS NOT NULL"
    )
}

/// The first date in the text that each order reads as another day.
pub(super) fn ambiguous_date(text: &str) -> Option<&str> {
    YEAR_LAST.captures_iter(text).find_map(|found| {
        let (_, [date, first, second]) = found.extract();
        let [first, second] = [first, second].map(|number| number.parse::<u8>().unwrap_or_default());
        (first != second && first <= 12 && second <= 12).then_some(date)
    })
}

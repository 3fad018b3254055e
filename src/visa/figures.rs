//! Disputes won, lost and open, for a report.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use crate::{
    model::{DisputeFigures, Time, currency_code, exact_amount},
    store::{self, Tx, sql},
};

/// Each with its last day.
const AGES: [(&str, u32); 4] = [("0-7 days", 7), ("8-30 days", 30), ("31-60 days", 60), ("over 60 days", u32::MAX)];

/// A dispute that was imported as resolved was not resolved in any period of ours.
pub async fn of(tx: &mut Tx, since: Time, until: Time) -> store::Result<Vec<DisputeFigures>> {
    let select = "SELECT CASE WHEN lower(assignment) LIKE 'resolved-%' THEN lower(substr(assignment, 10)) END,
            CASE WHEN lower(assignment) NOT LIKE 'resolved-%' THEN ($3 - opened_at) / 86400000 END, currency, amount, count(*)
        FROM bq_disputes WHERE lower(assignment) NOT LIKE 'resolved-%' OR (moves > 0 AND assigned_at >= $1 AND assigned_at < $2)
        GROUP BY 1, 2, 3, 4";
    type Group = (Option<String>, Option<i64>, Option<String>, Option<String>, i64);
    let mut sums = BTreeMap::<_, (i64, Decimal, i64)>::new();
    let add_up = |(ending, days, currency, amount, count): Group| {
        let age = days.and_then(|days| AGES.iter().position(|(_, last)| days <= i64::from(*last)));
        let currency = currency.map(|currency| currency_code(&currency).map_or(currency, Into::into));
        let (all, sum, without) = sums.entry((age, ending, currency)).or_default();
        *all += count;
        match amount.and_then(|amount| sum.checked_add(exact_amount(&amount)?.checked_mul(count.into())?)) {
            Some(more) => *sum = more,
            None => *without += count,
        }
    };
    tx.for_each(sql!(select, since, until, tx.now()), add_up).await?;
    let figures = sums.into_iter().map(|((age, ending, currency), (count, sum, without_amount))| {
        let outcome = ending.unwrap_or("open".into());
        let age = age.map(|at| AGES[at].0);
        DisputeFigures { outcome, age, currency, count, amount: sum.to_string(), without_amount }
    });
    Ok(figures.collect())
}

//! For `verify`: every card number in our tables is sealed, with a key that is in use, and opens.

use std::collections::BTreeMap;

use super::{
    Cell, KeyFile, Result, Tx,
    seal::{has_mark, replace_seals, secrets},
    sql, tables,
};
use crate::model::{KeyId, counted};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum SealFault {
    #[strum(to_string = "a card number that is not sealed; `batchq key rotate` seals it")]
    Plain,
    #[strum(to_string = "a card number under a key that is no longer in use; `batchq key rotate` reseals it")]
    OldKey,
    #[strum(to_string = "a sealed card number that has been altered")]
    Altered,
}

/// Without the key file, it cannot tell whether a seal opens.
fn fault(text: &str, needed: &[KeyId], file: Option<&KeyFile>) -> Option<SealFault> {
    if !has_mark(text) {
        return (!secrets(text).is_empty()).then_some(SealFault::Plain);
    }
    let mut has_old_key = false;
    let opened = replace_seals(text, |seal| {
        let is_old = !needed.iter().any(|id| id.as_str() == seal.key);
        has_old_key |= is_old;
        file.filter(|_| !is_old).map_or(Ok(String::new()), |file| seal.open(file))
    });
    if opened.is_err() { Some(SealFault::Altered) } else { has_old_key.then_some(SealFault::OldKey) }
}

impl Tx {
    /// In words, for each column that has any. It reads every table whole.
    pub async fn seal_problems(&mut self) -> Result<Vec<String>> {
        let needed = self.key_state().await?.map(|state| state.needed()).unwrap_or_default();
        let file = Some(self.db().key_file.clone()).filter(|file| file.require(&needed).is_ok());
        let mut problems = Vec::new();
        for table in tables::with_text(self).await? {
            let mut counts = BTreeMap::<_, i64>::new();
            let select = sql!(format!("SELECT {} FROM {}", table.texts.join(", "), table.name)).raw();
            self.each_row(select, &mut |mut row| {
                for (column, cell) in table.texts.iter().zip(row.rest()?) {
                    let Cell::Text(Some(text)) = cell else { continue };
                    fault(&text, &needed, file.as_deref())
                        .inspect(|fault| *counts.entry((column, *fault)).or_default() += 1);
                }
                Ok(())
            })
            .await?;
            for ((column, fault), count) in counts {
                let place = format!("{}.{column}", table.name).replace('"', "");
                problems.push(format!("in {}, {place} has {fault}", counted(count, "row")));
            }
        }
        Ok(problems)
    }
}

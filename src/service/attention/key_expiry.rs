//! A PGP key that is near its end.

use anyhow::Result;

use super::scene::Scene;
use crate::{model::*, service::checks::keys::KeyExpiry};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let item = |ending: KeyExpiry| {
        let remedy = match ending.flaw {
            Some(_) => {
                "get a new key from its owner, add that, and take this one out; the next file uses what is there"
            }
            None => {
                "have its owner extend it, or add its successor and then take it out; the next file uses what is there"
            }
        };
        let subject = format!("{} {}", ending.section, ending.key);
        let message = ending.describe(scene.now);
        Rule::KeyExpiry
            .warning(subject, message, remedy, Target::Elsewhere)
            .critical_if(ending.at < scene.now + DAY * 7)
    };
    Ok(scene.keys.ending(scene.now).into_iter().map(item).collect())
}

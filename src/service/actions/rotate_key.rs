//! `key rotate`: sealing every card number with a new key.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{command::ActionCommand, context::ActionContext};
use crate::{
    engine::cluster::keys,
    model::{Done, Intent, KeyId, Plan},
    service::Service,
    store::{KeyState, Signal, reseal},
};

/// A node reads its key file every five seconds, and may have to wait for the database.
const NODE_WAIT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
struct RotateArgs;

pub fn commands() -> Vec<ActionCommand> {
    let about = "Add a key to the key file, and seal every card number with it while work goes on";
    let command = ActionCommand::new("key", "rotate", |RotateArgs| Intent::RotateKey);
    vec![command.help(about, &["--reason CHG-313"]).dry_run("Say what would be done, and change nothing")]
}

async fn state(service: &Service) -> Result<KeyState> {
    let state = service.db.read().await?.key_state().await?;
    let state = state.context("this database has no key yet; its first node makes one")?;
    service.db.key_file().require(&state.needed())?;
    Ok(state)
}

pub async fn plan(service: &Service, plan: Plan) -> Result<Plan> {
    let KeyState { current, previous, .. } = state(service).await?;
    let file = service.db.key_file().path();
    let first = match previous {
        Some(_) => format!("The rotation to {current} is not finished, and goes on."),
        None => format!("A new key is added to {}, and takes the place of {current}.", file.display()),
    };
    let details = vec![first, "Every card number is sealed anew. Work goes on, with short pauses.".into()];
    Ok(Plan { title: "Rotate the key that seals card numbers".into(), details, ..plan })
}

pub async fn perform(context: ActionContext<'_>) -> Result<Done> {
    let service = context.service;
    let (old, new) = match state(service).await? {
        KeyState { current, previous: Some(previous), .. } => (previous, current),
        KeyState { current, .. } => {
            let new = hand_out_key(service).await?;
            let mut tx = context.begin().await?;
            tx.begin_rotation(&new).await?;
            context.commit(tx, "key rotate", "the key", &format!("Went over from the key {current} to {new}")).await?;
            (current, new)
        }
    };
    let mut rows = 0;
    while let Some(count) =
        reseal::step(&service.db).await.context("the rotation has begun, and a node will finish it")?
    {
        rows += count as u64;
        (context.progress)(rows);
    }
    let kept = format!("The key {old} stays in the file, for the backups that were made with it.");
    Ok(Done::saying(format!("Every card number is now sealed with the key {new}. {kept}\n{}", service.key_advice())))
}

/// Gives a new key, once every live node has it.
async fn hand_out_key(service: &Service) -> Result<KeyId> {
    let mut tx = service.db.write().await?;
    let key = tx.next_key().await?;
    tx.signal(Signal::Changed);
    tx.commit().await?;
    let started = Instant::now();
    loop {
        let lacking = keys::nodes_without(&mut service.db.read().await?, &key).await?;
        if lacking.is_empty() {
            return Ok(key);
        }
        ensure!(
            started.elapsed() < NODE_WAIT,
            "nothing was resealed: the new key {key} is in {}, and not yet in the key file of {}. Copy the file there, \
             and run this again",
            service.db.key_file().path().display(),
            lacking.join(", ")
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

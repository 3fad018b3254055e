//! Acknowledging and snoozing attention items. The reason is the note.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::Txn,
    model::{AlertId, Attention, DAY, Done, Time, counted},
    service::{Service, alerts},
};

const LONGEST_SNOOZE: Duration = DAY.saturating_mul(31);

pub struct Accept {
    pub ids: Vec<AlertId>,
    pub snooze: Option<String>,
}

impl Accept {
    async fn items(&self, service: &Service) -> Result<Vec<Attention>> {
        let all = service.health().await?.attention;
        let item = |id: &AlertId| {
            let item = all.iter().find(|item| item.id.as_str().eq_ignore_ascii_case(id.as_str().trim()));
            item.cloned()
                .with_context(|| format!("there is no alert {id}, or it has cleared; `batchq alert list` shows them"))
        };
        self.ids.iter().map(item).collect()
    }

    fn until(&self, service: &Service, now: Time) -> Result<Option<Time>> {
        let until = self.snooze.as_deref().map(|text| Time::typed(text, now, service.config.timezone)).transpose()?;
        ensure!(
            until.is_none_or(|until| until > now && until <= now + LONGEST_SNOOZE),
            "a snooze must end within the next 31 days"
        );
        Ok(until)
    }
}

impl Action for Accept {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (items, now, zone) = (self.items(service).await?, service.db.now(), service.config.timezone);
        let alerts = counted(items.len() as i64, "alert");
        let (title, returns) = match self.until(service, now)? {
            Some(until) => (
                format!("Snooze {alerts} until {}", until.brief(now, zone)),
                "It comes back then, or if it gets worse.",
            ),
            None => (format!("Acknowledge {alerts}"), "It stays listed as yours, and comes back if it gets worse."),
        };
        let warnings =
            items.iter().filter_map(|item| Some(format!("It is {}.", item.standing.in_words(now, zone)?))).collect();
        Ok(Proposal {
            warnings,
            ..Proposal::new(title, items.into_iter().map(|item| item.message).chain([returns.into()]))
        })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let items = self.items(service).await?;
        let until = self.until(service, deed.proposal.basis.made_at)?;
        let mut tx = Txn::begin(&service.db).await?;
        alerts::lock(&mut tx).await?;
        let (mut lives, now, mut said) = (alerts::lives(&mut tx).await?, tx.now(), Vec::new());
        for item in &items {
            lives.entry(item.id.clone()).or_insert_with(|| service.new_life(now)).accept(
                item,
                deed.by,
                deed.reason,
                until,
            );
            let (command, done) = match until {
                Some(until) => ("alert snooze", format!("Snoozed until {}", until.brief(now, service.config.timezone))),
                None => ("alert ack", "Acknowledged".into()),
            };
            let result = format!("{done}: {}", item.message);
            deed.log(&mut tx, command, &format!("{} {}", item.rule, item.id), &result).await?;
            said.push(result);
        }
        alerts::save(&mut tx, &lives).await?;
        tx.commit().await?;
        Ok(Done::saying(said.join("\n")))
    }
}

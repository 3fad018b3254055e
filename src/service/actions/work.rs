//! Taking on what waits for a person, and notes. Each is an entry in the audit log, and nothing else.

use anyhow::{Context, Result, bail, ensure};

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::Txn,
    model::{Done, Subject, Topic, WorkItem, counted},
    service::Service,
    store::{Tx, audit},
};

fn named(topics: &[Topic]) -> String {
    match topics {
        [Topic::Approval(id)] => format!("approval {id}"),
        [only] => format!("{} {}", only.kind(), only.id()),
        _ => counted(topics.len() as i64, "item"),
    }
}

pub struct Take {
    pub topics: Vec<Topic>,
    pub gives_back: bool,
}

impl Take {
    /// What others have of it.
    async fn owned(&self, service: &Service, tx: &mut Tx) -> Result<Vec<String>> {
        let items = service.work_on(tx, &self.topics).await?;
        if let Some(gone) = self.topics.iter().find(|topic| items.iter().all(|item| item.topic != **topic)) {
            bail!("{} no longer waits for a person", named(&[*gone]));
        }
        let anothers = |item: WorkItem| Some((item.owner.filter(|owner| *owner != service.session.user)?, item.topic));
        Ok(items
            .into_iter()
            .filter_map(anothers)
            .map(|(owner, topic)| format!("{owner} has taken {}.", named(&[topic])))
            .collect())
    }
}

impl Action for Take {
    type Output = Done;

    fn subjects(&self, _: &Service) -> Vec<Subject> {
        self.topics.iter().copied().map(Subject::Owner).collect()
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let warnings = self.owned(service, &mut service.db.read().await?).await?;
        let title = format!("{} {}", if self.gives_back { "Give back" } else { "Take" }, named(&self.topics));
        let detail =
            (!self.gives_back).then(|| "It shows as yours until it moves on. Others can still act on it.".into());
        Ok(Proposal { asks: !warnings.is_empty(), warnings, ..Proposal::new(title, detail) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let mut tx = deed.begin(service).await?;
        let (command, verb) = if self.gives_back { (audit::RELEASE, "Gave back") } else { (audit::TAKE, "Took") };
        for topic in &self.topics {
            deed.log(&mut tx, command, &topic.to_string(), &format!("{verb} {}", named(&[*topic]))).await?;
        }
        tx.commit().await?;
        Ok(Done::saying(format!("{verb} {}", named(&self.topics))))
    }
}

pub struct AddNote(pub Vec<Topic>);

impl Action for AddNote {
    type Output = Done;

    async fn plan(&self, _: &Service) -> Result<Proposal> {
        ensure!(
            !self.0.iter().any(|topic| matches!(topic, Topic::Approval(_))),
            "an approval takes no note; its answer can have a reason"
        );
        Ok(Proposal::new(format!("Add a note to {}", named(&self.0)), ["A note cannot be changed afterwards.".into()]))
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (text, mut tx) = (deed.reason.context("the note is empty")?, Txn::begin(&service.db).await?);
        for topic in &self.0 {
            Deed { reason: None, ..*deed }.log(&mut tx, audit::NOTE, &topic.to_string(), text).await?;
        }
        tx.commit().await?;
        Ok(Done::saying(format!("Added a note to {}", named(&self.0))))
    }
}

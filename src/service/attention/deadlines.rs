//! The rules about time running out: Visa's purge, certificates, and disputes' deadlines.

use anyhow::Result;

use super::{CERTIFICATE_NOTICE, Findings, Service, and_others, expires};
use crate::{
    engine::schedules,
    model::{Severity::*, *},
    store::Tx,
    visa::{self, Connection, disputes, levels},
};

/// Disputes are counted only this far, so that looking stays free.
const MOST_COUNTED: i64 = 1000;

fn disputes_counted(count: i64) -> String {
    format!("{}{}", if count == MOST_COUNTED { "at least " } else { "" }, counted(count, "dispute"))
}

impl Service {
    pub(super) async fn visa_rules(&self, tx: &mut Tx, found: &mut Findings) -> Result<()> {
        let (now, reads, stored) = (found.now, visa::case::last_reads(tx).await?, schedules::stored(tx).await?);
        for connection in Connection::all(&self.config) {
            let unread =
                connection.settings.queues.iter().map(|queue_type| connection.schedule(queue_type)).filter_map(
                    |name| {
                        let read = reads.iter().find(|read| read.0 == name).map(|read| read.1);
                        let since =
                            read.or_else(|| Some(stored.iter().find(|stored| stored.name == name)?.created_at))?;
                        (now.since(since) > self.config.attention.visa_unread).then_some((since, name))
                    },
                );
            let unread: Vec<_> = unread.collect();
            if let Some((since, name)) = unread.iter().min() {
                let message = format!(
                    "{name} has had no successful read for {}{}; Visa purges unread items after 10 days",
                    found.ago(*since),
                    and_others(unread.len())
                );
                found.add(
                    (Critical, Rule::VisaUnread),
                    &connection.name,
                    message,
                    format!("batchq check, then: batchq schedule run {name}"),
                    Target::Schedule(name.clone()),
                );
            }
            // Whoever cannot read the certificate is not the one who uses it.
            if let Some(expiry) =
                visa::certificate_expiry(&connection).ok().flatten().filter(|expiry| *expiry < now + CERTIFICATE_NOTICE)
            {
                let severity = if expiry < now + DAY * 7 { Critical } else { Warning };
                let message = format!("the client certificate of visa.{} {}", connection.name, expires(expiry, now));
                found.add(
                    (severity, Rule::CertificateExpiry),
                    &connection.name,
                    message,
                    "replace client_cert and client_key; the next read uses them",
                    Target::Elsewhere,
                );
            }
        }
        if let Some(problem) = self.tables.problem() {
            let message = format!("a decision table is refused, so running nodes keep the last sound one: {problem}");
            found.add((Critical, Rule::DecisionTable), "", message, "mend the file", Target::Elsewhere);
        }
        Ok(())
    }

    pub(super) async fn dispute_rules(&self, tx: &mut Tx, found: &mut Findings) -> Result<()> {
        let now = found.now;
        if let (count, Some(nearest)) =
            disputes::due(tx, now + self.config.attention.deadline_within, MOST_COUNTED).await?
        {
            let message = format!(
                "{} near or past the date to respond by; the nearest deadline {}",
                disputes_counted(count),
                found.due(nearest)
            );
            let target = Target::Disputes(DisputeFilter { due: true, ..DisputeFilter::default() });
            found.add(
                (if nearest <= now + DAY { Critical } else { Warning }, Rule::DisputeDeadline),
                "",
                message,
                "batchq dispute list --due",
                target,
            );
        }
        for (assignment, level) in &self.config.service_levels {
            for (severity, name, limit) in [(Critical, "deadline", level.deadline), (Warning, "goal", level.goal)] {
                let Some(limit) = limit else { continue };
                if let count @ 1.. = levels::past(tx, assignment, level, limit, MOST_COUNTED).await? {
                    let message =
                        format!("{} at {assignment} past the service level's {name}", disputes_counted(count));
                    let target = Target::Disputes(DisputeFilter {
                        assignment: Some(assignment.clone()),
                        ..DisputeFilter::default()
                    });
                    found.add(
                        (severity, Rule::ServiceLevel),
                        assignment,
                        message,
                        format!("batchq dispute list --assignment {assignment}"),
                        target,
                    );
                    break;
                }
            }
        }
        Ok(())
    }
}

//! Moving a scenario's clock.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::play::Player;
use crate::{
    model::{DAY, Time, locked, span, thousands},
    sandbox::{self, Answer},
    visa::{VisaEndpoint, hold, stub},
};

/// How soon after some work the clock stops to look for alerts, where notices of them are sent.
const FIRST_LOOK: Duration = Duration::from_secs(60);

impl Player<'_> {
    /// The clock stops at each timer. It also stops daily, for whatever a node only polls.
    pub(super) async fn advance(&mut self, text: &str) -> Result<()> {
        let db = self.service.db.clone();
        let end = Time::typed(text, db.now(), self.service.config.timezone)?;
        ensure!(end >= db.now(), "the clock is at {} already, and cannot go back", db.now());
        self.read_failing_visa_queues().await?;
        let mut idle_since = db.now();
        while db.now() < end {
            let now = db.now();
            let idle = now.since(idle_since);
            let pause =
                if self.service.config.attention.has_listeners() { (idle * 3).clamp(FIRST_LOOK, DAY) } else { DAY };
            let timers = [self.node.timers().await?, self.service.timers().await?].concat();
            sandbox::set_time(timers.into_iter().filter(|time| *time > now).fold(end.min(now + pause), Ord::min));
            self.deliverer.collect_files();
            self.stops += 1;
            if self.settle().await? {
                idle_since = db.now();
            }
        }
        Ok(())
    }

    /// Only empty reads are left out. One that has failed is tried again by itself.
    async fn read_failing_visa_queues(&mut self) -> Result<()> {
        let failing = hold::failing(&mut self.service.db.read().await?).await?;
        for connection in Vec::from_iter(VisaEndpoint::all(&self.service.config)) {
            let would_fail = |answer: &Answer| answer.reply.failure().is_some() && answer.times != Some(0);
            let name = stub::name(&connection.name);
            if locked(&self.sandbox.stubs).answers.get(&name).is_some_and(|answers| answers.iter().any(would_fail)) {
                for schedule in connection.schedules().filter(|own| failing.iter().all(|(other, _)| own != other)) {
                    self.run_schedule(&schedule).await?;
                }
                self.settle().await?;
            }
        }
        Ok(())
    }

    /// Why a step has taken longer than it may.
    pub(super) fn too_long(&self) -> String {
        let limit = span(self.args.timeout);
        match self.stops {
            0 | 1 => format!(
                "the engine did not come to rest in {limit}; look for work that goes round in a circle, or raise --timeout"
            ),
            stops => format!(
                "the clock reached only {} in {limit}, after {} stops; stop a frequent schedule, end a failure that is tried for ever, or raise --timeout",
                self.service.db.now(),
                thousands(stops)
            ),
        }
    }
}

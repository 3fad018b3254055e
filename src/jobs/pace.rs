//! How fast a case may go, and when it would end.

use crate::{
    config::Config,
    engine::{Policy, cluster::tunings::Tunings},
    model::{CaseId, JobParameters, QueueName, Time, Tuning, lesser, time_for},
};

pub fn policy(config: &Config) -> Policy {
    Policy { max_attempts: 1, ..Policy::USERS }.with(&config.queue(&QueueName::jobs()), config)
}

/// The lower of a case's own rate limit and its queue's, as each is tuned.
pub fn limit(config: &Config, case: CaseId, parameters: &JobParameters, tunings: &Tunings) -> Option<f64> {
    let queue = QueueName::jobs();
    let shared = Tuning::limit(tunings.of(&queue, 0), config.queues.get(&queue).and_then(|settings| settings.rate));
    lesser(Tuning::limit(tunings.of(&queue, case.number), parameters.rate), shared.filter(|_| !parameters.immediate))
}

/// When so many records would be done at this rate, counting open hours only.
pub fn finish(config: &Config, parameters: &JobParameters, left: i64, rate: f64, now: Time) -> Option<Time> {
    let mut hours = if parameters.immediate { Policy::USERS } else { policy(config) };
    hours.off_hours = parameters.off_hours.map(|own| (own, config.timezone)).or(hours.off_hours);
    hours.finish(now, time_for(left, rate)?)
}

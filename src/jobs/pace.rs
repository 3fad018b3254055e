//! How fast a case may go, and when it would end.

use crate::{
    config::Config,
    engine::{Policy, cluster::tunings::Tunings},
    model::{CaseId, JobParameters, Pacing, QueueName, Time, Tuning, lesser},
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

/// Those that bear on a case: its own, and then its queue's unless it is immediate.
pub fn tunings_of<'a>(
    case: CaseId,
    parameters: &JobParameters,
    tunings: &'a Tunings,
) -> impl Iterator<Item = &'a Tuning> {
    let lanes = [case.number].into_iter().chain((!parameters.immediate).then_some(0));
    lanes.filter_map(|lane| tunings.of(&QueueName::jobs(), lane))
}

/// What a case goes by on so many nodes; and when the first tuning that bears on it ends, with what it goes by then.
pub fn pacing(
    config: &Config,
    case: CaseId,
    parameters: &JobParameters,
    tunings: &Tunings,
    nodes: usize,
) -> (Pacing, Option<(Time, Pacing)>) {
    let queue = QueueName::jobs();
    let under = |tunings: &Tunings| {
        let tuned = tunings_of(case, parameters, tunings).find_map(|tuning| tuning.threads);
        let threads = tuned.or(config.queue(&queue).threads).unwrap_or(1);
        Pacing { threads: threads * nodes, limit: limit(config, case, parameters, tunings) }
    };
    let end = tunings_of(case, parameters, tunings).map(|tuning| tuning.until).min();
    (under(tunings), end.map(|end| (end, under(&tunings.after(end)))))
}

/// The hours that a case works in.
pub fn hours(config: &Config, parameters: &JobParameters) -> Policy {
    let mut hours = if parameters.immediate { Policy::USERS } else { policy(config) };
    hours.off_hours = parameters.off_hours.map(|own| (own, config.timezone)).or(hours.off_hours);
    hours
}

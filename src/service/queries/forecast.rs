//! What is going and what is due, and when each should end.
//!
//! It works out no end of its own where a queue, a job or a flow's run has one, so that one thing has one forecast.

use std::time::Duration;

use anyhow::Result;

use super::queues::QueueSnapshot;
use crate::{
    engine::{
        cases::AnyCase,
        records::backlog::{self, DueRecord},
        schedules::runs,
    },
    model::*,
    service::Service,
    store::Tx,
};

/// A schedule with more runs than this in a day has a line only for its next.
const MAX_RUNS: usize = 48;
/// So many past runs show how long a schedule's take.
const PAST_RUNS: usize = 10;
/// Work that is stopped is late once it would have to be reactivated within so long.
const NOTICE: Duration = HOUR;

/// What a forecast starts from. The queues have their own forecasts.
pub(in crate::service) struct Present<'a> {
    pub queues: &'a [Queue],
    pub schedules: &'a [Schedule],
    pub due: &'a [DueRecord],
}

impl Service {
    /// What is going comes first, and then the rest by when it starts.
    pub async fn forecast(&self) -> Result<Vec<Outlook>> {
        let mut tx = self.db.read().await?;
        let books = QueueSnapshot::read(&mut tx).await?;
        let mut queues = self.queues_from(&mut tx, &books).await?;
        self.add_forecasts(&mut tx, &mut queues).await?;
        let schedules = self.schedules(&mut tx).await?;
        let due = backlog::fronts(&mut tx, &books.tallies).await?;
        self.forecast_from(&mut tx, Present { queues: &queues, schedules: &schedules, due: &due }).await
    }

    pub(in crate::service) async fn forecast_from(&self, tx: &mut Tx, present: Present<'_>) -> Result<Vec<Outlook>> {
        let now = tx.now();
        let mut all = self.cases_going(tx).await?;
        for schedule in present.schedules {
            self.add_runs(tx, schedule, &mut all).await?;
        }
        all.extend(present.queues.iter().filter_map(|queue| self.backlog(queue, present.due, now)));
        for one in &mut all {
            let ends = match one.halted {
                Some((Halt::Stopped(_), work)) => now + NOTICE + work,
                Some((Halt::Unserved, work)) => now + work,
                None => one.ends.unwrap_or(one.starts),
            };
            one.is_late = one.finish_by.is_some_and(|limit| ends.max(now) > limit);
        }
        all.sort_by_key(|one| (!one.is_going, one.is_going && !one.is_late, one.starts));
        Ok(all)
    }

    async fn cases_going(&self, tx: &mut Tx) -> Result<Vec<Outlook>> {
        let mut all = Vec::new();
        let mut jobs = self.jobs_with(tx, CaseStatus::Active).await?;
        jobs.extend(self.jobs_with(tx, CaseStatus::Stopped).await?);
        for case in jobs {
            let Some((job, starts)) = case.job().and_then(|job| Some((job, job.working_since?))) else { continue };
            let limit = self.config.jobs.get(&case.name).and_then(|job| job.finish_by);
            let left = counted(job.left, "record");
            let basis = match (&job.halt, job.forecast) {
                (Some(halt), _) => format!("{left} left, and {halt}"),
                (_, Some(ends)) => format!("{left} left, at its pace{}", while_tuned(job.speed, ends)),
                _ => "it has no pace to go by yet".into(),
            };
            let finish_by = limit.map(|limit| limit.after(starts, self.config.timezone));
            all.push(Outlook {
                case: Some(case.id),
                ends: job.forecast,
                halted: job.halt.clone().map(|halt| (halt, work(job.left, job.speed))),
                finish_by,
                ..going(case.part(), starts, basis)
            });
        }
        for kind in [CaseKind::Flow, CaseKind::Ingest] {
            let mut active = AnyCase::with_status(tx, kind, CaseStatus::Active).await?;
            active.truncate(MAX_RUNS);
            for case in self.case_types.of(kind)?.views(tx, active, false).await? {
                let (ends, basis) = match &case.detail {
                    // Its ingestion stands for it.
                    CaseDetail::Flow(run) if run.ingestion.is_some() => continue,
                    CaseDetail::Flow(run) => (run.forecast, format!("its stage, {}, at its pace", run.stage)),
                    CaseDetail::Ingest(ingestion) => (None, format!("it is at the stage {}", ingestion.stage)),
                    _ => continue,
                };
                all.push(Outlook { case: Some(case.id), ends, ..going(case.part(), case.created_at, basis) });
            }
        }
        Ok(all)
    }

    /// Its run that is going takes the place of its case's line.
    async fn add_runs(&self, tx: &mut Tx, schedule: &Schedule, all: &mut Vec<Outlook>) -> Result<()> {
        let now = tx.now();
        let spec = self.schedule_spec(&schedule.name)?;
        let settings = self.config.schedules.get(&schedule.name);
        let of_job = settings.and_then(|settings| self.config.jobs.get(settings.job.as_ref()?)?.finish_by);
        let limit = settings.and_then(|settings| settings.finish_by).map(|limit| (limit, spec.zone));
        let limit = limit.or(of_job.map(|limit| (limit, self.config.timezone)));
        let finish_by = |start: Time| limit.map(|(limit, zone)| limit.after(start, zone));
        let part = PartKind::Schedule.named(&schedule.name);

        let runs = runs::of(tx, &schedule.name, PAST_RUNS).await?;
        let mut took = Vec::from_iter(runs.iter().filter(|run| run.has_worked()).filter_map(|run| run.seconds));
        took.sort_by(f64::total_cmp);
        let usual = took.get(took.len() / 2).copied().map(Duration::from_secs_f64);
        let longest = took.last().copied().map(Duration::from_secs_f64);
        let by_past = usual.map_or("it has no past run to go by".into(), |usual| {
            format!("{} by its last {}", fine_span(usual), counted(took.len() as i64, "run"))
        });

        let mut free_at = now;
        if let Some(run) =
            runs.iter().find(|run| run.case.is_some() || run.record.is_some()).filter(|run| run.is_going())
        {
            let own = all.iter().position(|one| one.case.is_some() && one.case == run.case).map(|at| all.remove(at));
            let halted = own.as_ref().and_then(|own| own.halted.clone());
            let expected =
                [usual, longest].into_iter().flatten().map(|took| run.fired_at + took).find(|end| *end >= now);
            let (ends, basis) = match (own, usual) {
                (Some(own), _)
                    if own.ends.is_some() || halted.is_some() || (own.kind == PartKind::Job && expected.is_none()) =>
                {
                    (own.ends, own.basis)
                }
                (_, Some(usual)) if expected.is_none() => {
                    (None, format!("it has run for longer than its usual {}", fine_span(usual)))
                }
                _ => (expected, by_past.clone()),
            };
            free_at = ends.unwrap_or(now);
            // A day that is done again is due when it is asked for.
            let due_at = run.slot.filter(|_| run.requested_by.is_none()).unwrap_or(run.fired_at);
            all.push(Outlook {
                case: run.case,
                ends,
                finish_by: finish_by(due_at),
                halted,
                ..going(part.clone(), run.fired_at, basis)
            });
        }

        let slots = spec.timing.upcoming(schedule.next_run, now).take_while(|slot| *slot <= now + DAY);
        let mut slots = Vec::from_iter(slots.take(MAX_RUNS + 1));
        let mut basis = by_past;
        let is_frequent = slots.len() > MAX_RUNS;
        if is_frequent {
            slots.truncate(1);
            basis = format!("{basis}; it runs {}", schedule.timing);
        }
        for slot in slots {
            // Runs never overlap.
            let starts = slot.max(free_at);
            let ends = usual.map(|usual| starts + usual);
            all.push(Outlook {
                is_going: false,
                is_frequent,
                ends,
                finish_by: finish_by(slot),
                ..going(part.clone(), starts, basis.clone())
            });
        }
        Ok(())
    }

    fn backlog(&self, queue: &Queue, due: &[DueRecord], now: Time) -> Option<Outlook> {
        let fronts = due.iter().filter(|due| due.ticket.queue == queue.name && !queue.name.is_schedule());
        let starts = fronts.map(DueRecord::since).min()?;
        let limit = self.config.queues.get(&queue.name).and_then(|settings| settings.finish_by);
        // Each job has a line of its own.
        if queue.name == QueueName::jobs() && limit.is_none() {
            return None;
        }
        let records = counted(queue.due, "record");
        let halt = match queue.status {
            Activity::Stopped => Some(Halt::Stopped(Tunable::Queue(queue.name.clone()))),
            Activity::Unserved => Some(Halt::Unserved),
            _ => None,
        };
        let basis = match (queue.status, queue.drains_at, queue.speed.rate()) {
            _ if let Some(halt) = &halt => format!("{records}, and {halt}"),
            (_, Some(_), _) if queue.name == QueueName::jobs() => "when the last of its jobs ends".into(),
            (_, Some(_), _) if queue.hangs_since(now).is_some() => {
                format!("{records}, behind one that hangs and may do so until its time-out")
            }
            (_, Some(ends), Some(rate)) => {
                format!("{records}, at {} a second{}", (rate * 100.0).round() / 100.0, while_tuned(queue.speed, ends))
            }
            (Activity::Active | Activity::OffHours, ..) => format!("{records}, and no pace to go by yet"),
            (status, ..) => format!("{records}, and it is {status}"),
        };
        let finish_by = limit.map(|limit| limit.after(starts, self.config.timezone));
        // In off hours nothing can end before they do.
        let ends =
            queue.drains_at.or(queue.resumes_at.filter(|at| finish_by.is_some_and(|limit| *at > limit.max(now))));
        let halted = halt.map(|halt| (halt, work(queue.due, queue.speed)));
        Some(Outlook { ends, finish_by, halted, ..going(PartKind::Queue.named(&queue.name), starts, basis) })
    }
}

fn while_tuned(speed: Speed, ends: Time) -> &'static str {
    if speed.then.is_some_and(|(until, _)| until < ends) { " until its tuning ends" } else { "" }
}

fn work(records: i64, speed: Speed) -> Duration {
    speed.rate().and_then(|rate| time_for(records, rate)).unwrap_or_default()
}

fn going(PartName { kind, name }: PartName, starts: Time, basis: String) -> Outlook {
    Outlook {
        name,
        kind,
        case: None,
        is_going: true,
        starts,
        ends: None,
        finish_by: None,
        is_late: false,
        halted: None,
        basis,
        later: Vec::new(),
        is_frequent: false,
        reach: DAY,
    }
}

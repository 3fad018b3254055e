//! Work that will end late, and queues that have become slow.

use std::time::Duration;

use anyhow::Result;

use super::{nodes::START_A_NODE, scene::Scene};
use crate::{engine::counters::times::Times, model::*, service::queries::forecast::Present};

/// A queue's times of the last so long are compared with those of the week before.
const RECENT: Duration = Duration::from_secs(600);
const USUAL: Duration = DAY.saturating_mul(7);
const MIN_RECENT: i64 = 5;
const MIN_USUAL: i64 = 20;
const SLOWER: u32 = 5;
/// Below this, a busy host alone can make a queue so many times slower.
const NOTICEABLE: Duration = Duration::from_millis(100);

/// Forecasts that miss their `finish_by`.
pub async fn finish(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let config = scene.config;
    let queues = config.queues.values().map(|queue| queue.finish_by);
    let schedules = config.schedules.values().map(|schedule| schedule.finish_by);
    if queues.chain(schedules).chain(config.jobs.values().map(|job| job.finish_by)).all(|limit| limit.is_none()) {
        return Ok(Vec::new());
    }
    scene.service.add_forecasts(&mut scene.tx, &mut scene.queues).await?;
    let present = Present { queues: &scene.queues, schedules: &scene.schedules, due: &scene.due };
    let mut items: Vec<Attention> = Vec::new();
    for one in scene.service.forecast_from(&mut scene.tx, present).await?.into_iter().filter(|one| one.is_late) {
        let Outlook { kind, name, basis, .. } = &one;
        let Some(limit) = one.finish_by else { continue };
        let case = one.case.map(|case| format!(" ({case})")).unwrap_or_default();
        let ends = one.ends.map(|ends| format!("about {}", scene.brief(ends)));
        let news = match (limit < scene.now, ends) {
            (true, Some(ends)) => format!("was to finish by {}, and will end {ends}", scene.brief(limit)),
            (true, None) => format!("was to finish by {}, and has not", scene.brief(limit)),
            (false, None) if one.is_going => format!("must finish by {}", scene.brief(limit)),
            (false, Some(ends)) if one.is_going => {
                format!("will end {ends}, and must finish by {}", scene.brief(limit))
            }
            (false, ends) => {
                let ends = ends.map(|ends| format!(", will end {ends}")).unwrap_or_default();
                format!("starts at {}{ends}, and must finish by {}", scene.brief(one.starts), scene.brief(limit))
            }
        };
        let message = format!("{kind} {name}{case} {news}: {basis}");
        let tunable = match (one.case.filter(|case| case.kind == CaseKind::Job), kind) {
            (Some(job), _) => Some(Tunable::Job(job)),
            (None, PartKind::Queue) => Some(Tunable::Queue(name.as_str().into())),
            _ => None,
        };
        let subject = if *kind == PartKind::Job { format!("job {name}{case}") } else { format!("{kind} {name}") };
        let item = |remedy: String| {
            Rule::LateFinish.warning(&subject, message, remedy, Target::Forecast).critical_if(limit < scene.now)
        };
        let item = match (one.halted.clone(), tunable) {
            (Some((Halt::Unserved, _)), _) => item(START_A_NODE.into()),
            (Some((Halt::Stopped(of), _)), _) => {
                let (remedy, intent) = match of {
                    Tunable::Job(id) => (format!("case reactivate {id}"), Intent::Case(id, CaseAction::Reactivate)),
                    Tunable::Group(_) => continue,
                    Tunable::Queue(name) => {
                        (format!("queue reactivate {name}"), Intent::Reactivate(Switch::Queue(name)))
                    }
                };
                item(format!("batchq {remedy}")).in_console("A reactivates it").offering(intent)
            }
            (_, Some(of)) => {
                let (command, target) = of.command();
                let item = item(format!("batchq {command} {target} --threads N --rate N --for 1h"));
                item.in_console("C gives it more threads or a higher rate")
                    .offering(Intent::Tune(of, TuneForm::default()))
            }
            _ if one.is_going => {
                item("see what holds it up with batchq running".into()).in_console("r shows what is running")
            }
            _ => item(format!("start it sooner, or tell those who wait for it: batchq schedule run {name}"))
                .in_console("R runs it now")
                .offering(Intent::RunSchedule(name.as_str().into(), None)),
        };
        // A schedule's first late run speaks for its others.
        if items.iter().all(|other| other.id != item.id) {
            items.push(item);
        }
    }
    Ok(items)
}

/// Queues whose records take much longer than is usual for them. Each job is different, so `jobs` has no usual.
pub async fn slow_queues(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let now = scene.now;
    let mut recent = Times::by_minutes(&mut scene.tx, now - RECENT).await?.0;
    recent.retain(|(queue, measure), times| {
        let is_judged = *measure == Measure::Running && *queue != QueueName::jobs() && times.count() >= MIN_RECENT;
        is_judged && times.percentile(50) >= Some(NOTICEABLE)
    });
    let mut items = Vec::new();
    for ((queue, _), times) in recent {
        let usual = Times::of_one(&mut scene.tx, &queue, Measure::Running, now - USUAL).await?.without(&times);
        let (Some(median), Some(before)) = (times.percentile(50), usual.percentile(50)) else { continue };
        if usual.count() >= MIN_USUAL && median >= before * SLOWER {
            let message = format!(
                "{queue} has become slow: a record takes {}, and usually {}",
                fine_span(median),
                fine_span(before)
            );
            let remedy = "look at what its handler calls; batchq running shows where it waits";
            let item = Rule::SlowQueue.warning(&queue, message, remedy, Target::Queue(queue.clone()));
            items.push(item.in_console("look at what its handler calls; r shows where it waits"));
        }
    }
    Ok(items)
}

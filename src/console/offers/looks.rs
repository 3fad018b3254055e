//! The keys that look behind the selection: at its output, its trace and its definition.

use super::{Offered, for_selection};
use crate::{
    console::{app::App, command::Command, views::View},
    model::{Attention, LogLevel, Subject, Target},
    rows::{DefinitionOf, Item, NodeLog, OutputOf, RowLink, trace_of},
};

pub fn log(app: &App) -> Offered {
    let output = |id| Ok(("output", Command::Open(RowLink::page(OutputOf(id)))));
    for_selection(app, |item| match (item, item.subject()) {
        (Item::Node(node), _) => {
            let lines = NodeLog(node.name.clone(), LogLevel::Info);
            Ok(("log", Command::Open(RowLink::list(format!("Log of {}", node.name), lines, "It has logged nothing."))))
        }
        (Item::Output(_), _) => Err("This is its output. G follows it.".into()),
        (Item::InFlight(running), _) => output(running.id),
        (Item::Schedule(schedule), _) if let Some(id) = schedule.last_run.as_ref().and_then(|run| run.record) => {
            output(id)
        }
        // It works on Visa's items too, which have none.
        (Item::Record(record), _) if record.sid.is_some() => output(record.id).map(|(_, command)| ("", command)),
        (_, Some(Subject::Record(id))) => output(id),
        _ => Err("l shows a record's output, or a node's log. Select one first; r lists what is running.".into()),
    })
}

pub fn trace(app: &App) -> Offered {
    for_selection(app, |item| {
        let subject = match item {
            Item::Attention(Attention { target: Target::Case(case) | Target::Rejects(case), .. }) => {
                Some(Subject::Case(*case))
            }
            Item::Schedule(schedule) => {
                let last = schedule.last_run.as_ref();
                last.and_then(|run| run.case.map(Subject::Case).or(run.record.map(Subject::Record)))
            }
            _ => item.subject().filter(|subject| !matches!(subject, Subject::Approval(_))),
        };
        let subject =
            subject.ok_or("t traces a record, a case, a dispute or a schedule's last run. Select one first.")?;
        Ok(("trace", Command::Open(trace_of(subject))))
    })
}

pub fn definition(app: &App) -> Offered {
    for_selection(app, |item| {
        let section = item.part().and_then(|part| part.section());
        let section =
            section.ok_or("v shows how a queue, schedule, listener, job, flow or type of case is defined.")?;
        Ok(("definition", Command::Open(RowLink::page(DefinitionOf(section)))))
    })
}

/// It is in the footer of the first screen.
pub fn running(app: &App) -> Offered {
    let is_at_first = app.view == View::Overview && app.trail.is_empty();
    Ok((if is_at_first { "running" } else { "" }, Command::Show(View::Running)))
}

//! The keys that put users' cases right, and that act on all the cases at a step.

use super::{Offered, choose, confirm, for_selection};
use crate::{
    console::{
        app::App,
        command::{Command, Edited},
    },
    model::*,
    rows::Item,
};

/// The selected case's data and steps. For a list's row, they come with the details.
pub fn story_of<'a>(app: &'a App, item: &'a Item) -> Option<(CaseId, &'a UserStory)> {
    let shown = app.screen().detail.page.as_ref().filter(|page| page.subject() == item.subject());
    [item].into_iter().chain(shown).find_map(|item| match item {
        Item::Case(case) => Some((case.id, case.users()?.whole.as_ref()?)),
        _ => None,
    })
}

pub fn edit_data(id: CaseId, story: &UserStory) -> Offered {
    Ok(("edit", Command::EditJson(format!("Data of {id}"), story.data.clone(), Edited::Data(id))))
}

fn at(step: &StepCount, change: CaseChange) -> Intent {
    Intent::ChangeCases(CaseChoice::of_type(&step.name, Some(&step.step)), change)
}

fn require_cases(step: &StepCount) -> Result<(), String> {
    if step.cases > 0 { Ok(()) } else { Err(format!("No case stands at {}.", step.step)) }
}

/// For all the cases at the step.
pub fn operate(step: &StepCount, verb: &'static str, action: CaseAction) -> Offered {
    require_cases(step)?;
    confirm(verb, at(step, CaseChange::Operate(action, false)))
}

pub fn act(step: &StepCount) -> Offered {
    require_cases(step)?;
    let actions = step.actions.iter().map(|action| (action.clone(), at(step, CaseChange::Act(action.clone(), None))));
    let reactivate =
        ("Reactivate those that are stopped".into(), at(step, CaseChange::Operate(CaseAction::Reactivate, false)));
    choose("act", format!("Which action on the cases at {}?", step.step), actions.chain([reactivate]))
}

pub fn repair(app: &App) -> Offered {
    let migrate = || CaseChange::Migrate(Vec::new());
    let replay = |verb, choice| confirm(verb, Intent::Replay(choice, ReplayForm::default(), Release::default()));
    for_selection(app, |item| match item {
        Item::Step(step) => {
            let all = Intent::ChangeCases(CaseChoice::of_type(&step.name, None), migrate());
            let targets = step.others.iter().filter(|_| step.cases > 0);
            let jumps = targets.map(|to| {
                (format!("Send those at {} to {to}", step.step), at(step, CaseChange::GoTo(to.clone(), false)))
            });
            let options =
                [(format!("Migrate every case of {} to the current steps", step.name), all)].into_iter().chain(jumps);
            choose("repair", format!("Repair cases of {}", step.name), options)
        }
        _ if let Some((id, story)) = story_of(app, item) => {
            let option = |name: String, change| (name, Intent::ChangeCases(CaseChoice::Id(id), change));
            let migration = story.warning.as_ref().map(|_| option("Migrate to the current steps".into(), migrate()));
            let jumps = story
                .path
                .iter()
                .map(|to| option(format!("Go to {}", to.step), CaseChange::GoTo(to.step.clone(), false)));
            choose("repair", format!("Repair {id}"), migration.into_iter().chain(jumps))
        }
        Item::Queue(queue) if app.session.parts.contains(&PartKind::Queue.named(&queue.name)) => replay(
            "",
            RecordChoice::Filters(vec![RecordFilter { queue: Some(queue.name.clone()), ..RecordFilter::default() }]),
        ),
        Item::Record(record)
            if record.state == State::Completed && matches!(record.kind, RecordKind::Message | RecordKind::Task) =>
        {
            replay("replay", RecordChoice::Seen(vec![record.seen()]))
        }
        _ => {
            Err("B migrates cases of your own or sends them to a step, and replays a queue's completed records.".into())
        }
    })
}

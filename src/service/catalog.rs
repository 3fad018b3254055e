//! A configuration, compiled. Every command, a node's start and a reload build it in the same way, and it never changes.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Semaphore;

use super::{case_schedules, checks::keys::Keys};
use crate::{
    cases::UserCases,
    config::Config,
    engine::{Apis, CaseTypes, PeriodicTask, USUAL_PAUSE, Workloads, maintenance::prune, task_fn},
    flows::Flows,
    handlers,
    ingest::Ingestions,
    jobs::BatchJobs,
    listeners::{self, Intake, deliveries},
    outside::AccessGroups,
    store::Db,
    visa::{Reads, VisaTables},
};

pub struct Catalog {
    pub config: Arc<Config>,
    pub groups: Arc<AccessGroups>,
    pub user_cases: Arc<UserCases>,
    pub flows: Arc<Flows>,
    pub(super) apis: Apis,
    pub(super) tables: Arc<VisaTables>,
    pub(super) keys: Keys,
    pub(super) case_types: CaseTypes,
    pub(super) intakes: Vec<Arc<Intake>>,
    pub(super) work: Workloads,
    running_schedules: Arc<Semaphore>,
}

crate::model::proved_once!(Catalog: Send + Sync {
    config, groups, user_cases, flows, apis, tables, keys, case_types, intakes, work, running_schedules,
});

impl Catalog {
    /// It opens no connection and reads no file. What has not changed `before` keeps its connections.
    pub fn compile(db: &Db, config: Config, before: Option<&Self>) -> Result<Self> {
        let config = Arc::new(config);
        let groups = before.map_or_else(|| AccessGroups::new(db, &config), |before| before.groups.reloaded(&config));
        let max_running = config.max_running_schedules;
        let running_schedules = match before.filter(|before| before.config.max_running_schedules == max_running) {
            Some(before) => before.running_schedules.clone(),
            None => Semaphore::new(max_running).into(),
        };
        let tables = Arc::new(VisaTables::new(&config));
        let flows = Arc::new(Flows::new(&groups));
        let mut case_types = CaseTypes(vec![
            Arc::new(Reads { db: db.clone(), config: config.clone(), tables: tables.clone() }),
            Arc::new(BatchJobs(groups.clone())),
            Arc::new(Ingestions {
                db: db.clone(),
                groups: groups.clone(),
                config: config.clone(),
                flows: flows.clone(),
            }),
            flows.clone(),
        ]);
        let user_cases = Arc::new(UserCases::new(db, &config, case_types.clone()));
        case_types.0.push(user_cases.clone());
        let intakes = listeners::all(&groups, &case_types)?;

        let mut work = Workloads { config: config.summary(), ..handlers::queues(&groups) };
        work.add(handlers::schedules(&groups, &running_schedules));
        case_types.0.iter().for_each(|case_type| work.add(case_type.workloads()));
        work.schedules.extend(case_schedules::all(&config, &case_types)?);
        let apis = Apis { cases: user_cases.clone(), flows: flows.api() };
        work.queues.iter_mut().for_each(|queue| queue.apis = Some(apis.clone()));
        work.tasks.extend(intakes.iter().map(|intake| intake.clone() as Arc<dyn PeriodicTask>));
        work.tasks.push(task_fn("forgetting old deliveries", USUAL_PAUSE, db, deliveries::forget_old));
        let retentions = config.cases.iter().map(|(name, case)| (name.clone(), case.retention));
        work.tasks.push(prune::task(db, config.retention, retentions.collect()));
        let keys = Keys::new(&config);
        Ok(Self { config, groups, user_cases, flows, apis, tables, keys, case_types, intakes, work, running_schedules })
    }
}

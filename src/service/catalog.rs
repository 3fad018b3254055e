//! A configuration, compiled. Every command, a node's start and a reload build it in the same way, and it never changes.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Semaphore;

use super::{case_schedules, keys::Keys};
use crate::{
    cases::UserCases,
    config::Config,
    engine::{CaseTypes, Desks, Duty, USUAL_PAUSE, Workloads, duty_fn, prune},
    flows::Flows,
    handlers,
    ingest::Ingestions,
    jobs::BatchJobs,
    listeners::{self, Intake, deliveries},
    outside::AccessGroups,
    store::Db,
    visa::{Reads, Tables},
};

pub struct Catalog {
    pub config: Arc<Config>,
    pub groups: Arc<AccessGroups>,
    pub user_cases: Arc<UserCases>,
    pub flows: Arc<Flows>,
    pub(super) desks: Desks,
    pub(super) tables: Arc<Tables>,
    pub(super) keys: Keys,
    pub(super) case_types: CaseTypes,
    pub(super) intakes: Vec<Arc<Intake>>,
    pub(super) work: Workloads,
    running_schedules: Arc<Semaphore>,
}

crate::model::proved_once!(Catalog: Send + Sync {
    config, groups, user_cases, flows, desks, tables, keys, case_types, intakes, work, running_schedules,
});

impl Catalog {
    /// It opens no connection and reads no file. What has not changed `before` keeps its connections.
    pub fn compile(db: &Db, config: Config, before: Option<&Self>) -> Result<Self> {
        let config = Arc::new(config);
        let groups = before.map_or_else(|| AccessGroups::new(db, &config), |before| before.groups.reloaded(&config));
        let most_running = config.max_running_schedules;
        let running_schedules = match before.filter(|before| before.config.max_running_schedules == most_running) {
            Some(before) => before.running_schedules.clone(),
            None => Semaphore::new(most_running).into(),
        };
        let tables = Arc::new(Tables::new(&config));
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
        let desks = Desks { cases: user_cases.desk(), flows: flows.desk() };
        work.queues.iter_mut().for_each(|queue| queue.desks = Some(desks.clone()));
        work.duties.extend(intakes.iter().map(|intake| intake.clone() as Arc<dyn Duty>));
        work.duties.push(duty_fn("forgetting old deliveries", USUAL_PAUSE, db, deliveries::forget_old));
        work.duties.push(prune::duty(db, config.retention));
        Ok(Self {
            keys: Keys::new(&config),
            config,
            groups,
            user_cases,
            flows,
            desks,
            tables,
            case_types,
            intakes,
            work,
            running_schedules,
        })
    }
}

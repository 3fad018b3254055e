//! What a change makes of one case.

use super::super::case::LoadedCase;
use crate::engine::RecordEdit;

pub struct Changed {
    pub case: LoadedCase,
    /// The other cases that change with it.
    pub relatives: Vec<LoadedCase>,
    /// The record of its step takes the new data.
    pub edit: Option<RecordEdit>,
    /// It leaves its step, and that step's record is withdrawn.
    pub leaves_task: bool,
    /// The effects that have happened, and would happen again.
    pub repeats: Vec<String>,
    pub warnings: Vec<String>,
    pub details: Vec<String>,
    pub needs_second_person: bool,
}

impl Changed {
    pub fn of(case: &LoadedCase) -> Self {
        Self {
            case: case.clone(),
            relatives: Vec::new(),
            edit: None,
            leaves_task: false,
            repeats: Vec::new(),
            warnings: Vec::new(),
            details: Vec::new(),
            needs_second_person: false,
        }
    }
}

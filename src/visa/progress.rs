//! What a BatchQ case remembers.

use serde::{Deserialize, Serialize};

use crate::{
    engine::cases::CaseRow,
    model::{ReadStage, Role},
};

pub(super) type BatchQ = CaseRow<ReadProgress>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ReadProgress {
    pub connection: String,
    pub role: Role,
    pub queue_type: String,
    pub stage: ReadStage,
    /// A retry reads from the first page again, since marks may have shifted the pages meanwhile.
    pub pass: i64,
    pub pages_read: i64,
    /// Whether this pass reached the queue's last page.
    pub read_whole: bool,
    /// Visa did not say how many pages there are, so more items may follow once these are marked.
    pub may_have_more: bool,
    /// The newest page of any case when this pass began. Only older pages can be vouched for by it.
    pub began_after_page: i64,
    /// Visa refused our credentials.
    pub was_refused: bool,
}

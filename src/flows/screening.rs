//! The Read stage of a run that makes calls: its rows are shelved, and each is taken as far as the first step that has
//! an effect. So bad rows fail the run while it can still start again from a mended source.

use anyhow::Result;

use super::{
    pass::pass,
    plan::Plan,
    rejects,
    row::Context,
    run::Run,
    shelf::Part,
    source::{Chunk, Reader},
    stages::{CHUNK, too_many_rejects},
};
use crate::model::{FlowStage, Reject};

/// So many are listed, and then the source is taken for the wrong one.
const MAX_PAST_TOLERANCE: i64 = 1000;

impl Run<'_> {
    pub async fn shelve(&mut self, plan: &Plan, mut reader: Reader) -> Result<()> {
        let shelf = self.shelf()?;
        let allowed = self.allowed_rejects(plan);
        let before = self.case.progress.counts.clone();
        let mut example = None;
        while self.case.progress.counts.rejected <= allowed + MAX_PAST_TOLERANCE {
            let (chunks, found) = self.screen_some(plan, &mut reader).await?;
            if chunks.is_empty() {
                break;
            }
            example = example.or_else(|| found.first().cloned());
            let counts = &mut self.case.progress.counts;
            for chunk in chunks {
                shelf.put(self.work.tx().await?, Part::Source, counts.read, chunk.len(), &chunk).await?;
                counts.read += chunk.len() as i64;
            }
            let found = Vec::from_iter((counts.rejected..).zip(found));
            counts.rejected += found.len() as i64;
            rejects::save(self.work.tx().await?, self.case.id, &found).await?;
            self.report().await?;
        }
        let rejected = self.case.progress.counts.rejected;
        if let Some(example) = example.filter(|_| rejected > allowed) {
            return Err(too_many_rejects(rejected, allowed, &example));
        }
        self.end_steps(plan)?;
        self.confirm_files().await?;
        // The steps find and count them again.
        rejects::clear(self.work.tx().await?, self.case.id, 0).await?;
        self.case.progress.counts = before;
        self.case.progress.is_shelved = true;
        self.enter(FlowStage::Steps).await
    }

    /// Enough of the next chunks for one transaction, and their rejects.
    async fn screen_some(&mut self, plan: &Plan, reader: &mut Reader) -> Result<(Vec<Chunk>, Vec<Reject>)> {
        let mut chunks = Vec::new();
        let mut found = Vec::new();
        let mut size = 0;
        while size < CHUNK
            && let Some(chunk) = reader.next().await?
        {
            let mut context = Context { is_screening: true, ..self.context(plan)? };
            context.spelling = chunk.spelling.clone().unwrap_or(context.spelling);
            let stepped = pass(plan, self.work, &context, chunk.rows.clone()).await?.rejects;
            let first = found.len();
            for (at, (failure, row)) in stepped {
                found.push(Reject::of_row(&chunk.file, chunk.lines[at], &failure.error, &row));
            }
            found.extend(chunk.unread.iter().cloned());
            found[first..].sort_by_key(|reject| reject.line);
            size += chunk.len();
            chunks.push(chunk);
        }
        Ok((chunks, found))
    }
}

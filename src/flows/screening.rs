//! The Read stage of a run that makes calls: its rows are spilled, and each is taken as far as the first step that has
//! an effect. So bad rows fail the run while it can still start again from a mended source.

use anyhow::Result;

use super::{
    growth::TooHeavy,
    pass::pass,
    plan::FlowPlan,
    rejects,
    row::RowContext,
    run::FlowRunner,
    source::{CHUNK, CHUNK_WEIGHT, Chunk, ChunkReader},
    tolerance,
};
use crate::model::FlowStage;

impl FlowRunner<'_> {
    pub async fn spill_source(&mut self, plan: &FlowPlan, mut reader: ChunkReader) -> Result<()> {
        let source = self.spill()?.source();
        let before = self.case.progress.counts.clone();
        loop {
            let mut number = self.case.progress.counts.read;
            let chunks = self.screen_some(plan, &mut reader).await?;
            if chunks.is_empty() {
                break;
            }
            tolerance::check_reading(plan, &self.case.progress)?;
            for chunk in chunks {
                source.put(self.work.tx().await?, number, chunk.len(), &chunk).await?;
                number += chunk.len() as i64;
            }
            self.report().await?;
        }
        self.end_source(plan)?;
        self.confirm_files().await?;
        // The steps find and count them again.
        self.rejects.clear();
        rejects::clear(self.work.tx().await?, self.case.id, 0).await?;
        self.case.progress.counts = before;
        self.case.progress.is_spilled = true;
        self.enter(FlowStage::Steps).await
    }

    /// Enough of the next chunks for one transaction.
    async fn screen_some(&mut self, plan: &FlowPlan, reader: &mut ChunkReader) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::new();
        let mut size = 0;
        let mut weight = 0;
        while size < CHUNK
            && weight < CHUNK_WEIGHT
            && let Some(chunk) = self.watching(reader.next()).await?
        {
            size += chunk.len();
            weight += chunk.weight;
            let mut parts = vec![chunk];
            while let Some(part) = parts.pop() {
                match self.screen(plan, &part).await {
                    Err(error) if error.is::<TooHeavy>() => parts.extend(part.halves().into_iter().rev()),
                    screened => screened.map(|()| chunks.push(part))?,
                }
            }
        }
        Ok(chunks)
    }

    async fn screen(&mut self, plan: &FlowPlan, chunk: &Chunk) -> Result<()> {
        let context = RowContext { is_screening: true, ..self.context_of(plan, chunk)? };
        context.growth.set_limited(chunk.rows.len() > 1);
        let stepped = pass(plan, self.work, &context, chunk.rows.clone()).await?.rejects;
        self.count(chunk, chunk.len(), &stepped);
        Ok(())
    }
}

-- As JSON, the time and the note that a record had when it was last requeued. NULL if there was nothing to keep.
ALTER TABLE bq_tickets ADD COLUMN before_requeue TEXT;

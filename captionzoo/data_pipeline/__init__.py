"""Files to records, records to tokens and shards, shards to batches."""

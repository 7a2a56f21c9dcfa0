"""From a source's records to a prepared folder."""

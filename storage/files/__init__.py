"""The content-addressed file store: a folder, an S3 bucket or Redis itself, with an index in Redis."""

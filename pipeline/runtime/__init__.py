"""The worker processes: they take steps from the RQ queues, run them under a lease, and recover lost ones."""

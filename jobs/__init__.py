"""Job files, clusters, running and resuming, the report and the command line."""

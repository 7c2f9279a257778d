"""SINGA 0.3's job.conf: its syntax, and its layers and updater as a job's keys."""

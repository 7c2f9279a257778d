"""From the `job.conf` of SINGA 0.3 to a job of ours."""

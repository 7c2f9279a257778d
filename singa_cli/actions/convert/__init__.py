"""`singa import` for a job.conf: a whole job, checked against the data that it names."""

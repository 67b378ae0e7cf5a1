"""Each job as a Slurm job of its own. The controller and the compute nodes share nothing but files."""

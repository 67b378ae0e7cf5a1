"""Console output and log files: lines in, observations out."""

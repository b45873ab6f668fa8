"""The work of each stage, as jobs that actors and Ray Train workers carry out."""

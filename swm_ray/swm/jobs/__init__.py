"""The work of the stages, which actors and Ray Train workers carry out."""

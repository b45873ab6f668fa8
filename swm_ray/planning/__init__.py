"""Planners, their costs, the route and the policy. They see a model through its costs alone."""

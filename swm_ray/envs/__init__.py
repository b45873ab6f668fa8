"""Gymnasium environments, the policies that gather data in them, and goal-reaching tasks."""

"""The analyses of a run, as tables, pictures and an atlas."""

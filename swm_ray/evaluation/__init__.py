"""Tasks, judging and outcomes, and the stage that measures a trained run."""

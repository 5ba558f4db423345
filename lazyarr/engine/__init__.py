"""Evaluation: settings, the plan cache, execution, and the tools that show what happened."""

"""From loop nests to source: schedules, lowering to SSA, and emitters. Nothing here knows the graph."""

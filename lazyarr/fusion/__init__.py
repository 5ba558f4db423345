"""From a graph to kernels. `planner.make_plan` reads top to bottom as the whole pipeline."""

"""The kernel IR: loop nests as plain data (`kernel`), and the typed SSA form that they are lowered to."""

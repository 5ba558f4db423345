"""Compiles scalar Python functions to operations of the op table.

`captures` takes a snapshot of a function and of what it refers to. `translation`, `frames` and `instructions` run its
`bytecode` on typed placeholders, and so write a `program`. The meanings are in `library` for numbers, and in `records`,
`vectors`, `arrays`, `iteration`, `messages` and `words` for the rest, and `sequences` numbers the random draws.
`collisions` guards parallel loops against lost updates.
`masking` expands a program without memory into SSA that fuses, where `checked` notes the lanes in which Python would
have done something else. `kernels` runs any.
"""

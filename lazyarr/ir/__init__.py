"""The kernel IR: loop nests as plain data (`kernel`), and the typed SSA form that they are lowered to."""


class InvalidIR(Exception):
    """A bug of ours, which the verifier or a checked kernel has found."""

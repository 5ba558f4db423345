END: int
TURN: int

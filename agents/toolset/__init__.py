"""Which tools an agent has, and how any process finds them again."""

"""What a program opens: `Runtime` and `Memory`."""

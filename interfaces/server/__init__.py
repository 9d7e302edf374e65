"""The HTTP server. Only `pagefault serve` imports it."""

"""Adapters between our requests and each kind of model."""

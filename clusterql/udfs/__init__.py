"""The SQL functions: their declarations, and the adapters between tables and the engine."""

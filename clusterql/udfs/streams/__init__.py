"""The state of a stream as a table: feeding it, labelling rows by it, and comparing its snapshots."""

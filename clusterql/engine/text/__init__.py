"""From raw text to counted terms."""

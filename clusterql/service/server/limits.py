"""What one client may take. docs/bi.md states these."""

MESSAGE_BYTES = 16 * 2**20
GREETING_BYTES = 10_000  # of each message until the password is accepted
GREETING_SECONDS = 10.0
STRANGERS = 256  # sockets that have not yet given a password
KEPT = 1000  # prepared statements and portals
KEPT_BYTES = 256 * 2**20  # of those statements' text, and again of the unread rows that their portals hold

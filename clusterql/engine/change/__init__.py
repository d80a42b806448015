"""How one clustering relates to an earlier one."""

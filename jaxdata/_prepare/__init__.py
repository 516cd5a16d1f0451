"""From a source to a stored copy: scan it, make a plan, convert it; which copy a call gets."""

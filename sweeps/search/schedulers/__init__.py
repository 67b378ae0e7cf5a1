"""What the controller asks: what to run next, and what to pause or stop."""

"""Join friend files to their input's events: `attach_friends`."""

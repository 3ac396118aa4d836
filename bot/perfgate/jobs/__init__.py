"""What the commands do: check, refresh, sweep, bisect, calibrate, verify and bench."""

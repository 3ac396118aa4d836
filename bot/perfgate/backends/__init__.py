"""The ways to run a subject: in a worker of ours, or through the user's command."""

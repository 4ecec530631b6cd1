"""Makes git work in a run's workspace, without trusting anything that the workspace says."""

"""The supervisor's contact with the steward in each pod's gate."""

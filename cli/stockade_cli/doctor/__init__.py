"""What `stockade doctor` looks at: this host, or else the supervisor that STOCKADE_URL names."""

"""Long-lived sandboxes: claims, admission, deadlines, drift and repairs."""

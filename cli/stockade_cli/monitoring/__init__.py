"""What `stockade monitoring` does."""

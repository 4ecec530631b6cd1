"""Images, unpacked on the host for the native runner."""

"""Wire formats. They are pure: messages to bytes, and bytes to replies."""

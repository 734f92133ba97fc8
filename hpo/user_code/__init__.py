"""The user's functions: reading, fingerprinting and loading them."""

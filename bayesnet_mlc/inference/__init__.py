"""Plans and runs queries."""

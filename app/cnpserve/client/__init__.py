"""The Python client. Plans say what to send; the two clients differ only in how they wait."""

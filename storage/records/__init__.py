"""The stored format. A field may be added with a default; any other change needs a migration."""

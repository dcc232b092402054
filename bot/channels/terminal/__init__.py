"""A chat on standard input and output. Its user is the emperor."""

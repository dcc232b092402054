"""The tools that agents call while they work towards an answer."""
